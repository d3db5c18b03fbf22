package mask

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// plainlyMasked is what the scanner must equal: each regexp run over all the text.
func plainlyMasked(patterns []*pattern, text string) string {
	var edits []edit
	for _, p := range patterns {
		for _, match := range p.plain().FindAllStringSubmatchIndex(text, -1) {
			var spans [][]int
			for g, name := range p.plain().SubexpNames() {
				if name == "secret" && match[2*g] >= 0 {
					spans = append(spans, match[2*g:])
				}
			}
			if spans == nil {
				spans = [][]int{match}
			}
			for _, span := range spans {
				if span[0] < span[1] {
					edits = append(edits, redact(span[0], span[1], p.kind))
				}
			}
		}
	}
	return string(apply([]byte(text), merge(edits)))
}

func checkScanner(t *testing.T, s *scanner, patterns []*pattern, text string) (matched bool) {
	t.Helper()
	edits := s.find([]byte(text), s.hits(nil, []byte(text)))
	got, want := string(apply([]byte(text), merge(edits))), plainlyMasked(patterns, text)
	var sources []string
	for _, p := range patterns {
		sources = append(sources, p.plain().String())
		matched = matched || p.plain().MatchString(text)
	}
	if got != want || (s.match([]byte(text)) != nil) != matched {
		t.Fatalf("patterns %q on %q:\n got %q\nwant %q (matched: %v)", sources, text, got, want, matched)
	}
	return got != text
}

func pick(random *rand.Rand, choices ...string) string {
	return choices[random.IntN(len(choices))]
}

func randomPattern(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, "a", "b", "k", "s", "ab", "ks", "abka", "-", "é", "世", " ", `\n`, "[ab]", "[^a]", "[é-ë]", `\d`, `\w`, `\S`,
			".", `\b`, `\B`, "^", "$", "(?m:^)", "(?m:$)", `\x{fffd}`)
	}
	sub := func() string { return randomPattern(random, random.IntN(depth)) }
	switch random.IntN(8) {
	case 0:
		return "(?:" + sub() + "|" + sub() + ")"
	case 1, 2:
		return "(?:" + sub() + ")" + pick(random, "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}", "{2,}")
	case 3:
		return pick(random, "(?i:", "(?i:", "(?s:", "(?P<secret>", "(") + sub() + ")"
	}
	return sub() + sub() + sub()
}

func TestScannerEqualsPlainRegexps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	changed := 0
	for range 250 {
		var patterns []*pattern
		for range 1 + random.IntN(3) {
			p, err := compilePattern(randomPattern(random, 4))
			if err != nil {
				t.Fatal(err)
			}
			patterns = append(patterns, p)
		}
		s := newScanner(patterns)
		for range 20 {
			var text strings.Builder
			for range random.IntN(24) {
				text.WriteString(pick(random, "a", "a", "b", "ab", "abka", "k", "s", "A", "K", "\u212a", "ſ", "é", "É", "世", "-", "1", " ", "\n", "\xff", "\xe4\xb8"))
			}
			if checkScanner(t, s, patterns, text.String()) {
				changed++
			}
		}
	}
	if changed < 1250 {
		t.Errorf("only %d texts had a match", changed)
	}
}

func TestMorePatternsThanBuckets(t *testing.T) {
	var patterns []*pattern
	var text strings.Builder
	for i := range 150 {
		p, _ := compilePattern(fmt.Sprintf(`k%d_[a-f]+`, i))
		patterns = append(patterns, p)
		fmt.Fprintf(&text, "k%d_abc k%d_xyz ", i, i)
	}
	checkScanner(t, newScanner(patterns), patterns, text.String())
}

func TestCostlyTextStillMatchesExactly(t *testing.T) {
	for source, text := range map[string]string{
		`BEGIN[^!]*?END`:  strings.Repeat("BEGIN ", 200) + "! BEGIN x END y",
		`[a-z=]+key=\d+`:  strings.Repeat("key=", 200) + " akey=1 b",
		`(?s).{0,70}key=`: strings.Repeat("x", 200) + "key= and key=",
	} {
		p, _ := compilePattern(source)
		if !checkScanner(t, newScanner([]*pattern{p}), []*pattern{p}, text) {
			t.Errorf("%s matched nothing", source)
		}
	}
}

func TestQuadraticPatternMasksTheRest(t *testing.T) {
	p, _ := compilePattern(`BEGIN(.*END)?`)
	text := []byte(strings.Repeat("BEGIN x ", 1000))
	s := newScanner([]*pattern{p})
	edits := s.find(text, s.hits(nil, text))
	if len(edits) > 50 || edits[len(edits)-1].end != len(text) {
		t.Errorf("%d runs, the last up to %d of %d", len(edits), edits[len(edits)-1].end, len(text))
	}
}

func FuzzScanner(f *testing.F) {
	f.Add(`(?i)\b(?:api[_-]?key|secret)=(?P<secret>\w{3,})`, "x ſecret=abc API_KEY=defg")
	f.Add(`[a-z]+://[^:]+:(?P<secret>[^@]+)@`, "at db://me:pw@host")
	f.Add(`^a*|\Qb(`, "aab(")
	f.Fuzz(func(t *testing.T, source, text string) {
		// Longer texts may reach the limit on work, where the two rightly differ.
		if _, err := regexp.Compile(source); err != nil || len(source) > 200 || len(text) > 64 {
			return
		}
		p, err := compilePattern(source)
		if err != nil {
			t.Fatal(err)
		}
		checkScanner(t, newScanner([]*pattern{p}), []*pattern{p}, text)
	})
}
