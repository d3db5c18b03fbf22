package jsonpath

import "testing"

func TestPick(t *testing.T) {
	const document = `{"a":{"b":[{"c":9007199254740993},"x"],"0":"key","n":null}}`
	for path, want := range map[Path]string{
		".": document, "": "", "a.b.0.c": "9007199254740993", "a.b.1": `"x"`, "a.0": `"key"`, "a.n": "null",
		"a.b.2": "", "a.b.-1": "", "a.b.c": "", "A": "", "a.b.1.0": "", "a.n.x": "", "z.y.x": "",
	} {
		if got := string(path.Pick([]byte(document))); got != want {
			t.Errorf("%q picks %q, want %q", path, got, want)
		}
	}
}

func TestOtherNotationsAreRefused(t *testing.T) {
	for _, text := range []string{"", "a..b", ".a", "a.", "$.a", "a[0]", "a.*", "{{a}}"} {
		if new(Path).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was taken for a path", text)
		}
	}
}
