package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

// sameTheLongWay holds the shortcuts to the reader without them.
func sameTheLongWay(t *testing.T, m *Masker, text string) {
	text = strings.ToValidUTF8(text, "")
	results := []string{textResult(text)}
	if json.Valid([]byte(text)) {
		copied := `"content":[{"type":"text","text":` + quote(text) + `}`
		results = append(results, `{"structuredContent":`+text+`}`, `{`+copied+`],"structuredContent":`+text+`}`,
			`{`+copied+`,{"type":"text","text":"\n"}],"structuredContent":{"a":`+text+`},"b":`+text+`}`)
	}
	for _, result := range results {
		var masked [2][]byte
		for i := range masked {
			m.takesLongWay = i == 1
			masked[i], _ = m.Result("tools/call", []byte(result))
		}
		if !bytes.Equal(masked[0], masked[1]) {
			t.Fatalf("%s\n   became %s\n, and not %s", result, masked[0], masked[1])
		}
	}
}

func TestShortcutsChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	var texts []string
	for _, s := range append(corpus(t, "secrets", 1), corpus(t, "ordinary", 1)...) {
		texts = append(texts, s.text)
	}
	var value func(depth int) string
	value = func(depth int) string {
		var parts []string
		switch kind := random.IntN(8); {
		case depth == 0 || kind < 2 && depth < 3:
			for i := range random.IntN(6) {
				key := pick(random, "id", "note", "a rather long key of no meaning", "name", "value", "password", "kty", "d", "nextCursor", "kind", "data", Placeholder, "a\n")
				parts = append(parts, quote(key+strings.Repeat("_", i*random.IntN(2)))+pick(random, ":", ":", ": ", " : ")+value(depth+1))
			}
			return "{" + pick(random, "", "\n ") + strings.Join(parts, pick(random, ",", ",\n  ", " , ")) + "}"
		case kind == 2 && depth < 3:
			return "[" + value(depth+1) + "," + value(depth+1) + "]"
		case kind == 3:
			return quote(texts[random.IntN(len(texts))])
		}
		return pick(random, `"plain"`, `""`, `12`, `-1.5e3`, `true`, `null`, `4111111111111111`, `"DB_PASSWORD"`, `"Secret"`, `"kQ7mZp2WxL9rTnB4"`,
			`"REJfUEFTU1dPUkQ9aHVudGVyMg=="`, `"[4111111111111111]"`, `"ann@example.com"`, `"ghp_`+strings.Repeat("a", 36)+`"`, `"\u0067hp_`+strings.Repeat("a", 36)+`"`)
	}
	for _, m := range []*Masker{compile(t, shippedMasks(t)), compile(t, configuredMasks(t, allPersonal))} {
		for _, text := range texts {
			sameTheLongWay(t, m, text)
		}
		for range 700 {
			text := value(0)
			sameTheLongWay(t, m, text)
			cut := random.IntN(len(text))
			sameTheLongWay(t, m, text[:cut]+pick(random, "", `"`, `\`, "\n", " case ", "?", ",")+text[cut+random.IntN(2):])
		}
	}
}

func FuzzShortcuts(f *testing.F) {
	addSeeds(f)
	m := compile(f, configuredMasks(f, allPersonal))
	f.Fuzz(func(t *testing.T, text string) { sameTheLongWay(t, m, text) })
}

func TestASecretInABase64KeyIsMasked(t *testing.T) {
	m := compile(t, shippedMasks(t))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for key, masked := range map[string]bool{encode("/sessions/ghp_" + strings.Repeat("aB3x", 9)): true, encode("/sessions/nothing-to-hide"): false} {
		rows := `{"id":1,"` + key + `":2}`
		for _, result := range []string{
			`{"structuredContent":` + rows + `}`,
			`{"content":[{"type":"text","text":` + quote(rows) + `}],"structuredContent":` + rows + `}`,
		} {
			if got, err := m.Result("tools/call", []byte(result)); err != nil || bytes.Contains(got, []byte(key)) == masked {
				t.Errorf("%s became %s, %v", result, got, err)
			}
		}
	}
}
