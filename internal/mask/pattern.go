package mask

import (
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode/utf8"
)

// pattern is a regular expression, prepared to run only where its clue is.
type pattern struct {
	source     string
	clue       clue
	outline    *outline
	fitsNumber bool  // it may match in a JSON number
	secret     []int // the groups named "secret", as near and far number them

	// Most patterns never meet their needle, so these are compiled when first needed.
	plain func() *regexp.Regexp
	near  func() (resumable, error) // finds a match that starts within a lead
	far   func() (resumable, error) // finds the next match, however far

	kind   kind
	check  matchCheck // nil if every match counts
	isStem bool       // its needles mark names; see package named
}

func compilePattern(source string) (*pattern, error) {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &pattern{source: source, clue: findClue(tree), outline: outlineOf(tree), fitsNumber: fitsNumber(tree)}
	for i, name := range tree.CapNames() {
		if name == "secret" {
			p.secret = append(p.secret, i+1)
		}
	}
	p.plain = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) }) // only parsing can fail
	p.near = sync.OnceValues(func() (resumable, error) { return newResumable(p.clue.lead.skip() + "(" + tree.String() + ")") })
	p.far = sync.OnceValues(func() (resumable, error) { return newResumable("(?s:.*?)(" + tree.String() + ")") })
	return p, nil
}

// fitsNumber reports whether some match of re has only the characters of a number.
func fitsNumber(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return !slices.ContainsFunc(re.Rune, func(r rune) bool { return r < '-' || r > '9' || r == '/' })
	case syntax.OpCharClass:
		for pair := range slices.Chunk(re.Rune, 2) {
			if pair[0] <= '9' && pair[1] >= '-' {
				return true
			}
		}
		return false
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, fitsNumber)
	case syntax.OpStar, syntax.OpQuest:
		return true
	case syntax.OpRepeat:
		return re.Min == 0 || fitsNumber(re.Sub[0])
	}
	return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !fitsNumber(sub) })
}

// resumable is an anchored regular expression that can start in the middle of a
// text and still see the character before, as \b and ^ need to.
type resumable struct {
	atStart, later *regexp.Regexp
}

func newResumable(source string) (r resumable, err error) {
	if r.atStart, err = regexp.Compile(`\A` + source); err != nil {
		return r, err
	}
	r.later, err = regexp.Compile(`\A(?s:.)` + source)
	return r, err
}

// match returns the groups of a match at from, or nil, and how much it read.
func (r resumable) match(in *meter, from int) (groups []int, read int) {
	re := r.atStart
	if from > 0 {
		_, size := utf8.DecodeLastRune(in.text[:from])
		re, from = r.later, from-size
	}
	in.pos = from
	groups = re.FindReaderSubmatchIndex(in)
	for i := range groups {
		if groups[i] >= 0 {
			groups[i] += from
		}
	}
	return groups, in.pos - from
}

// meter feeds text to a regular expression, which otherwise does not tell how
// far it had to read.
type meter struct {
	text []byte
	pos  int
}

func (m *meter) ReadRune() (r rune, size int, err error) {
	if m.pos >= len(m.text) {
		return 0, 0, io.EOF
	}
	r, size = utf8.DecodeRune(m.text[m.pos:])
	m.pos += size
	return r, size, nil
}

// search is how far one pattern has come in one text.
type search struct {
	next int // no match still to be found starts before this
	work int // bytes read by runs near needles
}

// runCost is what starting a regular expression costs, in bytes read.
const runCost = 8

// tryNear appends the secrets of a match whose needle is at hit. When runs near
// needles have read the text twice over, one pass through the rest is cheaper.
func (p *pattern) tryNear(edits []edit, in *meter, s *search, hit int) []edit {
	if hit < s.next {
		return edits
	}
	if s.work > 2*len(in.text)+256 {
		edits = p.findAll(edits, in, s.next)
		s.next = len(in.text)
		return edits
	}
	near, err := p.near()
	if err != nil { // a pattern at the very limit of RE2's size
		s.next = len(in.text)
		return append(edits, redact(0, len(in.text), p.kind))
	}
	groups, read := near.match(in, p.clue.lead.start(in.text, s.next, hit))
	s.work += read + runCost
	if groups == nil {
		return edits
	}
	s.next = groups[3]
	return p.appendSecrets(edits, in.text, groups)
}

// findAll appends the secrets of every match from a position on. A pattern such
// as `a(.*b)?` can read to the end for each of many short matches. Rather than
// take quadratic time, findAll then masks all that is left.
func (p *pattern) findAll(edits []edit, in *meter, from int) []edit {
	far, err := p.far()
	for budget := 32*len(in.text) + 1024; from < len(in.text); {
		if budget < 0 || err != nil {
			return append(edits, redact(from, len(in.text), p.kind))
		}
		groups, read := far.match(in, from)
		if groups == nil {
			break
		}
		budget -= read
		edits = p.appendSecrets(edits, in.text, groups)
		if from = groups[3]; groups[2] == from {
			_, size := utf8.DecodeRune(in.text[from:])
			from += size
		}
	}
	return edits
}

// appendSecrets masks the groups named "secret", or the whole match if none
// took part in it.
func (p *pattern) appendSecrets(edits []edit, text []byte, groups []int) []edit {
	grouped := false
	for _, g := range p.secret {
		start, end := groups[2*g], groups[2*g+1]
		grouped = grouped || start >= 0
		edits = p.appendChecked(edits, text, start, end)
	}
	if !grouped {
		edits = p.appendChecked(edits, text, groups[2], groups[3])
	}
	return edits
}

func (p *pattern) appendChecked(edits []edit, text []byte, start, end int) []edit {
	if start < end && p.check != nil {
		start, end = p.check(text, start, end)
	}
	if start < end {
		edits = append(edits, redact(start, end, p.kind))
	}
	return edits
}
