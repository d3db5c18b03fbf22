package mask

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

var shippedPolicy = sync.OnceValues(func() (*policy.Engine, error) { return policy.Load(policy.Options{}) })

func shippedMasks(t testing.TB) []policy.Mask {
	t.Helper()
	engine, err := shippedPolicy()
	return masksOf(t, engine, err)
}

// configuredMasks returns the masks that a value of the setting "masks" gives.
func configuredMasks(t testing.TB, setting string) []policy.Mask {
	t.Helper()
	engine, err := policy.Load(policy.Options{Settings: []byte(`{"masks":` + setting + `}`)})
	return masksOf(t, engine, err)
}

func masksOf(t testing.TB, engine *policy.Engine, err error) []policy.Mask {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	decision, err := engine.Current().Request(t.Context(), &policy.RequestInput{Method: "tools/call"})
	if err != nil || len(decision.Masks) == 0 {
		t.Fatalf("the shipped masks: %+v, %v", decision, err)
	}
	return decision.Masks
}

// shippedPatterns returns them without their checks.
func shippedPatterns(t testing.TB) (patterns []*pattern) {
	for _, mask := range shippedMasks(t) {
		if mask.Pattern != "" {
			p, _ := compilePattern(mask.Pattern)
			patterns = append(patterns, p)
		}
	}
	return patterns
}

func TestEveryShippedPatternCanBeSkipped(t *testing.T) {
	for _, mask := range shippedMasks(t) {
		if source := mask.Pattern + mask.Key; source != "" {
			if p, err := compilePattern(source); err != nil || p.clue.rarity < rareEnough/2 {
				t.Errorf("%s has no rare literal, and would slow every call (%v)", source, err)
			}
		}
	}
}

// writeMatch writes random text that re matches, assertions aside.
func writeMatch(b *strings.Builder, random *rand.Rand, re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			b.WriteString(strings.ToLower(string(re.Rune)))
		} else {
			b.WriteString(string(re.Rune))
		}
	case syntax.OpCharClass:
		var members []rune
		for pair := range slices.Chunk(re.Rune, 2) {
			for r := pair[0]; r <= min(pair[1], '~'); r++ {
				members = append(members, r)
			}
		}
		b.WriteRune(members[random.IntN(len(members))])
	case syntax.OpAlternate:
		writeMatch(b, random, re.Sub[random.IntN(len(re.Sub))])
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		times := re.Min + random.IntN(3)
		switch {
		case re.Op == syntax.OpPlus:
			times++
		case re.Op == syntax.OpQuest:
			times %= 2
		case re.Op == syntax.OpRepeat && re.Max >= 0:
			times = min(times, re.Max)
		}
		for range times {
			writeMatch(b, random, re.Sub[0])
		}
	default:
		for _, sub := range re.Sub {
			writeMatch(b, random, sub)
		}
	}
}

func TestShippedPatternsEqualPlainRegexps(t *testing.T) {
	s := newScanner(shippedPatterns(t))
	random := rand.New(rand.NewPCG(3, 4))
	changed := 0
	for range 300 {
		var text strings.Builder
		for range 4 {
			tree, _ := syntax.Parse(s.patterns[random.IntN(len(s.patterns))].source, syntax.Perl)
			writeMatch(&text, random, tree)
			text.WriteString(pick(random, "", " ", " ", "\n", "é", `"`))
		}
		if checkScanner(t, s, s.patterns, text.String()) {
			changed++
		}
	}
	if changed < 150 {
		t.Errorf("only %d texts had a match", changed)
	}
}

const (
	prose = `The task board keeps a token for each user, and asks for a password at sign-in. See "Getting started" at ` +
		"https://example.com/docs/start for the secret of a tidy backlog: a key result per week, and no more than three tasks in progress.\n" +
		"Xin chào: the release moves to Thursday, once the migration has been tried on a copy of the production database.\n"
	code = "func (s *Server) login(w http.ResponseWriter, r *http.Request) {\n\tpassword := r.FormValue(\"password\")\n" +
		"\tif err := s.users.Check(r.Context(), password); err != nil {\n\t\thttp.Error(w, \"wrong password\", 401)\n\t\treturn\n\t}\n" +
		"\ts.sessions[newToken()] = session{started: time.Now(), scopes: []string{\"read\"}}\n}\n"
	row = `{"id":9007199254740993,"title":"Move the release to Thursday","done":false,"labels":["ops","db"],"url":"https://example.com/t/12"},`
)

func TestShippedMasksLeaveOrdinaryResultsAlone(t *testing.T) {
	m := compile(t, shippedMasks(t))
	noise := make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	image := base64.StdEncoding.EncodeToString(noise)
	// By chance, base64 can spell a credential.
	unlucky := "AAA/AKIA" + strings.Repeat("Q", 16) + "/AAA"
	if m.Text(unlucky) == unlucky {
		t.Fatal("as text, this should be masked")
	}
	for name, result := range map[string]string{
		"prose":              textResult(prose),
		"Go":                 textResult(code),
		"Python":             textResult("def login(user, password=None):\n    token = fetch_token(user, password=password)\n    return {\"token\": token, \"max_tokens\": 100}\n"),
		"TypeScript":         textResult("const headers = { Authorization: `Bearer ${token}` };\nconst type = shown ? \"password\" : \"text\";\n"),
		"shell":              textResult("export API_KEY=\"$1\"\nTOKEN=$(cat ~/.token)\ncurl -H \"Authorization: Bearer $TOKEN\" https://example.com:8443/a@b\n"),
		"a workflow":         textResult("env:\n  GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}\nuses: actions/checkout@v4\n"),
		"a lock file":        textResult(`{"js-tokens":{"resolved":"https://example.com/@scope/js-tokens-4.0.0.tgz","integrity":"sha512-` + image[:86] + `=="}}`),
		"rows":               `{"structuredContent":{"nextPageToken":"abc","usage":{"input_tokens":5},"tasks":[` + row + `{"owner":"ann@example.com"}]}}`,
		"an image":           `{"content":[{"type":"image","mimeType":"image/png","data":"` + unlucky + image + `"}]}`,
		"a blob":             `{"content":[{"type":"resource","resource":{"uri":"file:///a.png","blob":"` + unlucky + `"}}]}`,
		"an image in a page": textResult(`<img alt="logo" src="data:image/png;base64,` + image + `">`),
	} {
		if got, err := m.Result("tools/call", []byte(result)); err != nil || string(got) != result {
			t.Errorf("%s became %.400s (%v)", name, got, err)
		}
	}
}

func TestShippedMasksFindSecretsAmongOrdinaryText(t *testing.T) {
	m := compile(t, shippedMasks(t))
	for _, c := range [][2]string{
		{"see https://example.com/a and postgres://app:hunter2@db/x", "see https://example.com/a and postgres://app:█@db/x"},
		{"db://" + strings.Repeat("u", 2*outlineReach) + ":hunter2@db", "db://" + strings.Repeat("u", 2*outlineReach) + ":█@db"},
		{"PORT=80\r\nDB_PASSWORD=hunter2\r\n", "PORT=80\r\nDB_PASSWORD=█\r\n"},
		{`{"user":"ann","apiKey":"hunter2"}`, `{"user":"ann","apiKey":"█"}`},
		{"\x1b[1;32mghp_" + strings.Repeat("a", 36) + "\x1b[0m", "\x1b[1;32m█\x1b[0m"},
		{`b'key:\nsk-ant-` + strings.Repeat("a", 20) + `'`, `b'key:\n█'`},
		{"?next=%2Fin%3Fid%3DeyJhbGciOiJI.eyJzdWIiOiIx.c2ln&b=1", "?next=%2Fin%3Fid%3D█&b=1"},
		{"task-ant-colony-optimization-notes", "task-ant-colony-optimization-notes"},
		{"?h=Bearer%20pst_" + strings.Repeat("a", 43) + "&b=1", "?h=Bearer%20█&b=1"},
	} {
		beside := func(text string) string {
			return `{"content":[{"type":"text","text":` + quote(prose) + `},{"type":"resource","resource":{"uri":"file:///a","text":` + quote(code+text) + `}}]}`
		}
		got, err := m.Result("tools/call", []byte(beside(c[0])))
		check(t, beside(c[0]), got, err, beside(c[1]))
	}
}

func fill(piece string, size int) string { return strings.Repeat(piece, size/len(piece)+1) }

func benchmarkResult(b *testing.B, name string, m *Masker, result string) {
	b.Run(name, func(b *testing.B) {
		in := []byte(result)
		b.SetBytes(int64(len(in)))
		b.ReportAllocs()
		for b.Loop() {
			if _, err := m.Result("tools/call", in); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkResult(b *testing.B) {
	m := compile(b, shippedMasks(b))
	for _, size := range []int{1e3, 1e5, 1e6, 1e7} {
		rows := `{"tasks":[` + fill(row, size) + `{}]}`
		benchmarkResult(b, fmt.Sprint("prose/", size), m, textResult(fill(prose, size)))
		benchmarkResult(b, fmt.Sprint("code/", size), m, textResult(fill(code, size)))
		benchmarkResult(b, fmt.Sprint("structured/", size), m, `{"structuredContent":`+rows+`}`)
		benchmarkResult(b, fmt.Sprint("JSON in text/", size), m, textResult(rows))
	}
}

// BenchmarkPlainRegexps is what BenchmarkResult would cost with no scanner.
func BenchmarkPlainRegexps(b *testing.B) {
	patterns, text := shippedPatterns(b), fill(prose, 1<<16)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		plainlyMasked(patterns, text)
	}
}

// BenchmarkHostile shows the same speed at both sizes, as time is linear.
func BenchmarkHostile(b *testing.B) {
	m := compile(b, append([]policy.Mask{path("a", "*", "b")}, shippedMasks(b)...), threadFilter(false))
	for _, c := range [][2]string{
		{"names", "password="},
		{"judged values", "secret: ${abcdef1} "},
		{"pairs", `<a key="token" `},
		{"siblings", `{"name":"token","a":`},
		{"elements", `name="password">`},
		{"lists", "token,\n"},
		{"tables", "a,token\n"},
		{"blocks", "secret:\n a: b\n"},
		{"commands", "curl mysql "},
		{"key lines", "-----END PRIVATE KEY-----aB3"},
		{"near misses", "-eyJaaaaaaaa"},
		{"unended keys", "-----BEGIN PRIVATE KEY-----,"},
		{"all secrets", "A_TOKEN=abcdef "},
		{"quotes", `"{"x\"`},
		{"brackets", `{"a":[`},
		{"keys", `"A_TOKEN=abc":1,`},
		{"rows", `{"messages":[{},{"t":"42"}]}`},
	} {
		for _, size := range []int{1 << 16, 1 << 20} {
			benchmarkResult(b, fmt.Sprint(c[0], "/", size), m, textResult(fill(c[1], size)))
		}
	}
}

func BenchmarkCompileHit(b *testing.B) {
	c, masks := NewCompiler([]string{"Bearer abcdefgh"}), shippedMasks(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Compile(masks, nil); err != nil {
			b.Fatal(err)
		}
	}
}
