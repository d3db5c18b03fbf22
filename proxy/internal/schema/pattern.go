package schema

import (
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxMatchTime is for all the backtracking in one check. Past it, those patterns are left to the app.
const maxMatchTime = 100 * time.Millisecond

// ECMA-262's white space and line ends, as the inside of a class. Go's \s has only five of them.
// https://tc39.es/ecma262/#sec-white-space
const (
	spaces    = `\t-\r \x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
	nonSpaces = `\x00-\x08\x0e-\x1f!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	lineEnds = `\n\r\x{2028}\x{2029}`
)

var (
	patternToken = regexp.MustCompile(`(?s)\\u[0-9a-fA-F]{4}|\\.|\[:\^?[a-z]+:\]|\[\^?\]?|.`)
	dotAllFlag   = regexp.MustCompile(`\(\?[a-zA-Z]*s[a-zA-Z]*[:)]`)
	surrogate    = regexp.MustCompile(`^\\u[dD][89a-fA-F]`)
	// Without the Unicode flag, ECMAScript takes these escapes of other languages for plain letters.
	foreignEscape = regexp.MustCompile(`\\[AZzGpPQRXhae]|\[:[a-z]+:\]`)
)

// compilePattern reads a pattern as ECMA-262 does, which JSON Schema asks for. It takes Go's
// linear engine wherever that can say the same, and also takes what apps in Go, Rust or Python add.
func compilePattern(source string, timer *matchTimer) (jsonschema.Regexp, error) {
	if translated, ok := toRE2(source); ok {
		if compiled, err := regexp.Compile(translated); err == nil {
			return linearPattern{compiled, source}, nil
		}
	}
	compiled, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil && !foreignEscape.MatchString(source) {
		compiled, err = regexp2.Compile(source, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, err
	}
	return &backtrackingPattern{compiled, timer}, nil
}

// toRE2 rewrites what the two syntaxes share but mean differently, and fails where it cannot.
func toRE2(source string) (string, bool) {
	var out strings.Builder
	inClass, dotAll := false, dotAllFlag.MatchString(source)
	for _, token := range patternToken.FindAllString(source, -1) {
		switch {
		case surrogate.MatchString(token), !inClass && (token == "[]" || token == "[^]"):
			return "", false
		case token == `\s` && inClass:
			token = spaces
		case token == `\S` && inClass:
			token = nonSpaces
		case token == `\s`:
			token = "[" + spaces + "]"
		case token == `\S`:
			token = "[^" + spaces + "]"
		case token == "." && !inClass && !dotAll:
			token = "[^" + lineEnds + "]"
		case len(token) == len(`\u0000`) && token[0] == '\\':
			token = `\x{` + token[2:] + "}"
		case token == "]" || token == "[]" || token == "[^]":
			inClass = false
		case token == "[" || token == "[^":
			inClass = true
		}
		out.WriteString(token)
	}
	return out.String(), true
}

type linearPattern struct {
	*regexp.Regexp
	source string
}

func (p linearPattern) String() string { return p.source }

// matchTimer is the time that one check has left for backtracking.
type matchTimer struct {
	left    time.Duration
	expired bool // so the check's result is not to be used
}

func (t *matchTimer) reset() { *t = matchTimer{left: maxMatchTime} }

// backtrackingPattern has a look-around or a back-reference, for which a caller's text could take for ever.
type backtrackingPattern struct {
	compiled *regexp2.Regexp
	timer    *matchTimer
}

func (p *backtrackingPattern) String() string { return p.compiled.String() }

func (p *backtrackingPattern) MatchString(text string) bool {
	if p.timer.expired = p.timer.expired || p.timer.left <= 0; p.timer.expired {
		return true
	}
	began := time.Now()
	p.compiled.MatchTimeout = p.timer.left
	matches, err := p.compiled.MatchString(text)
	p.timer.left -= time.Since(began)
	p.timer.expired = err != nil
	return matches
}
