package mask

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/policy"
)

func addSeeds(f *testing.F) {
	for _, c := range append(valueCases, textCases...) {
		f.Add(c.in[:min(len(c.in), 200)])
	}
	f.Add(rows(`{"messages":[N,Y,N],"content":[{"type":"image","data":"a"}]}`))
}

// Whatever a result or its text holds, what comes out is strict JSON.
func FuzzResult(f *testing.F) {
	addSeeds(f)
	m := compile(f, usualMasks, threadFilter(false))
	strict := compile(f, usualMasks, threadFilter(true))
	f.Fuzz(func(t *testing.T, text string) {
		m.Text(text)
		for _, in := range []string{text, textResult(strings.ToValidUTF8(text, ""))} {
			for _, m := range []*Masker{m, strict} {
				got, err := m.Result("tools/call", []byte(in))
				if err == nil && jsontext.Value(in).IsValid() && !jsontext.Value(got).IsValid() {
					t.Errorf("%s became %s", in, got)
				}
			}
		}
	})
}

// JSON is masked alike as a value and as text after a line of prose, and no
// spelling hides a secret from either.
func FuzzJSONInText(f *testing.F) {
	addSeeds(f)
	m := compile(f, []policy.Mask{{Pattern: `SEKRET-[0-9a-f]`}, {Key: "password"}, path("customers", "*", "iban")})
	f.Fuzz(func(t *testing.T, value string) {
		in := `{"a":` + value + `}`
		if !utf8.ValidString(in) || !jsontext.Value(in).IsValid() || strings.Count(in, "[")+strings.Count(in, "{") > 100 {
			return
		}
		asValue, err := m.Value([]byte(in))
		asText := strings.TrimPrefix(m.Text("Found:\n"+in), "Found:\n")
		var a, b any
		if err != nil || json.Unmarshal(asValue, &a) != nil {
			return // a number too big for a float
		}
		if json.Unmarshal([]byte(asText), &b) != nil || !reflect.DeepEqual(a, b) {
			t.Errorf("%s\nas a value: %s\n   as text: %s", in, asValue, asText)
		}
		if plain, _ := json.Marshal(a); m.latest.Load().match(plain) != nil {
			t.Errorf("%s became %s", in, asValue)
		}
	})
}

// With the shipped masks, nothing panics, and JSON stays JSON as a result and as a text.
func FuzzShipped(f *testing.F) {
	for _, name := range []string{"secrets", "ordinary"} {
		for _, s := range corpus(f, name, 1) {
			f.Add(s.text)
		}
	}
	m := compile(f, configuredMasks(f, allPersonal))
	f.Fuzz(func(t *testing.T, text string) { staysJSON(t, m, text) })
}

func staysJSON(t *testing.T, m *Masker, text string) {
	if masked := m.Text(text); json.Valid([]byte(text)) && strings.ContainsAny(text[:1], "{[") && !json.Valid([]byte(masked)) {
		t.Errorf("%s became %s", text, masked)
	}
	for method, in := range map[string]string{"tools/call": `{"structuredContent":` + text + `}`, "tools/list": `{"tools":[{"outputSchema":` + text + `}]}`} {
		if !jsontext.Value(in).IsValid() {
			continue
		}
		if got, err := m.Result(method, []byte(in)); err == nil && !jsontext.Value(got).IsValid() {
			t.Errorf("%s became %s", in, got)
		}
	}
}

// Tools cut files anywhere, and the code that reads around a name must not run off either end.
func TestCutAndSplicedFiles(t *testing.T) {
	m, random := compile(t, configuredMasks(t, allPersonal)), rand.New(rand.NewPCG(7, 8))
	lines, err := os.ReadFile("testdata/lines.txt")
	if err != nil {
		t.Fatal(err)
	}
	texts := strings.Split(strings.NewReplacer("«key»", madeUp(random, "key"), "⏎", "\n", "\nm ", "\x00", "\nk ", "\x00").Replace(string(lines)), "\x00")
	for _, s := range append(corpus(t, "secrets", 1), corpus(t, "ordinary", 1)...) {
		texts = append(texts, s.text)
	}
	piece := func() string {
		text := texts[random.IntN(len(texts))]
		from, to := random.IntN(len(text)+1), random.IntN(len(text)+1)
		return pick(random, text[:to], text[from:], text[min(from, to):max(from, to)])
	}
	var text string
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%q: %v\n%s", text, cause, debug.Stack())
		}
	}()
	for range 5000 {
		text = piece() + pick(random, "", "", "", "\n", "\r\n", " ", `"`, `\`) + pick(random, "", piece())
		staysJSON(t, m, text)
		text = `{"a":[` + quote(strings.ToValidUTF8(text, "")) + `,` + quote(strings.ToValidUTF8(piece(), "")) + `,1]}`
		staysJSON(t, m, text)
	}
}

// The code that reads eight bytes at a time must agree with this, which reads one.
func TestStringsEndWhereAPlainLoopSays(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for range 20_000 {
		src := `"`
		for range random.IntN(40) {
			src += pick(random, `\"`, `\"`, `\\`, `\n`, `\u00e9`, "a", "plain text that is longer than a few words", pick(random, "é", "é", `"`, `\`, "\n"))
		}
		end, plain := 1, []byte{}
		for end < len(src) && src[end] != '"' && src[end] != '\n' {
			if end++; src[end-1] == '\\' && end < len(src) && src[end] != '\n' {
				end++
			}
		}
		for raw := []byte(src[1:end]); len(raw) > 0; {
			if raw[0] != '\\' {
				plain, raw = append(plain, raw[0]), raw[1:]
				continue
			}
			r, size := readEscape(raw)
			plain, raw = utf8.AppendRune(plain, r), raw[size:]
		}
		if q := scanString([]byte(src), 0); q.end != end || string(unescape(nil, []byte(src[1:end]))) != string(plain) {
			t.Fatalf("%q ends at %d, not %d, or is decoded wrongly", src, q.end, end)
		}
	}
}
