package seal

import (
	"bytes"
	"testing"
)

func FuzzOnlyTheVeryTextOpens(f *testing.F) {
	box, _ := New(bytes.Repeat([]byte{1}, 32))
	other, _ := New(bytes.Repeat([]byte{2}, 32))
	f.Add(uint8(0), "A")
	f.Add(uint8(9), "\n")
	f.Add(uint8(200), "=")
	f.Fuzz(func(t *testing.T, at uint8, inserted string) {
		var got string
		sealed, err := box.Seal("a", "value")
		if err != nil || !box.Open("a", sealed, &got) || got != "value" {
			t.Fatalf("got %q, %v", got, err)
		}
		cut := min(int(at), len(sealed))
		if box.Open("b", sealed, &got) || other.Open("a", sealed, &got) ||
			inserted != "" && box.Open("a", sealed[:cut]+inserted+sealed[cut:], &got) || cut < len(sealed) && box.Open("a", sealed[:cut], &got) {
			t.Fatal("it opened")
		}
	})
}
