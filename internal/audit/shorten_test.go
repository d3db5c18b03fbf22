package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestShorten(t *testing.T) {
	text := func(n int) string { return `"` + strings.Repeat("é", n) + `"` }
	list := func(n int) string { return "[" + strings.Repeat("1234,", n-1) + "1234]" }
	for _, c := range []struct{ name, in, want string }{
		{"500 characters", `{"a":` + text(500) + `,"n":9007199254740993,"l":` + list(99) + `}`, ""},
		{"501 characters", `{"a":[` + text(501) + `],"b":1}`, `{"a":[` + text(500) + `],"b":1}`},
		{"escapes count as one", `"` + strings.Repeat(`\u00e9`, 501) + `"`, text(500)},
		{"padding hides nothing", `{"pad":` + list(9000) + `,"to":"them"}`, `{"pad":` + list(20) + `,"to":"them"}`},
		{"a long key", `{` + text(600) + `:1,"b":2}`, `{"b":2}`},
		{"not JSON", `{"a":` + text(600), `null`},
	} {
		got, cut := Shorten([]byte(c.in))
		if cut != (c.want != "") || cut && string(got) != c.want || !cut && string(got) != c.in {
			t.Errorf("%s: cut = %v, got %s", c.name, cut, got)
		}
	}
}

func TestShortenBoundsTheWhole(t *testing.T) {
	var wide strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&wide, `"k%d":[{"a":1}],`, i)
	}
	got, cut := Shorten([]byte(`{` + wide.String() + `"z":1}`))
	if !cut || len(got) > maxShort || len(got) < maxShort-100 || !jsontext.Value(got).IsValid() {
		t.Errorf("cut = %v, %d bytes", cut, len(got))
	}
}

func FuzzShorten(f *testing.F) {
	f.Add(`{"a":["x",{"b":"\ud83d\ude00"}]}`, uint16(900))
	f.Fuzz(func(t *testing.T, value string, copies uint16) {
		in := jsontext.Value("[" + strings.Repeat(value+",", int(copies%1000)) + value + "]")
		if got, _ := Shorten(in); len(got) > maxShort || in.IsValid() && !jsontext.Value(got).IsValid() {
			t.Errorf("got %s", got)
		}
	})
}
