package mask

import (
	"io"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// pattern is a regular expression, prepared to run only where its clue is.
type pattern struct {
	plain   *regexp.Regexp
	clue    clue
	outline outline
	near    resumable // finds a match that starts within a lead
	far     resumable // finds the next match, however far
	secret  []int     // the groups named "secret", as near and far number them
}

func compilePattern(source string) (*pattern, error) {
	plain, err := regexp.Compile(source)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &pattern{plain: plain, clue: findClue(tree), outline: outlineOf(tree)}
	for i, name := range plain.SubexpNames() {
		if name == "secret" {
			p.secret = append(p.secret, i+1)
		}
	}
	group := "(" + tree.String() + ")"
	if p.near, err = newResumable(p.clue.lead.skip() + group); err != nil {
		return nil, err
	}
	if p.far, err = newResumable("(?s:.*?)" + group); err != nil {
		return nil, err
	}
	return p, nil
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
	groups, read := p.near.match(in, p.clue.lead.start(in.text, s.next, hit))
	s.work += read + runCost
	if groups == nil {
		return edits
	}
	s.next = groups[3]
	return p.appendSecrets(edits, groups)
}

// findAll appends the secrets of every match from a position on. A pattern such
// as `a(.*b)?` can read to the end for each of many short matches. Rather than
// take quadratic time, findAll then masks all that is left.
func (p *pattern) findAll(edits []edit, in *meter, from int) []edit {
	for budget := 32*len(in.text) + 1024; from < len(in.text); {
		if budget < 0 {
			return append(edits, edit{from, len(in.text), Placeholder})
		}
		groups, read := p.far.match(in, from)
		if groups == nil {
			break
		}
		budget -= read
		edits = p.appendSecrets(edits, groups)
		if from = groups[3]; groups[2] == from {
			_, size := utf8.DecodeRune(in.text[from:])
			from += size
		}
	}
	return edits
}

// appendSecrets masks the groups named "secret", or the whole match if none
// took part in it.
func (p *pattern) appendSecrets(edits []edit, groups []int) []edit {
	named := false
	for _, g := range p.secret {
		start, end := groups[2*g], groups[2*g+1]
		named = named || start >= 0
		if start < end {
			edits = append(edits, edit{start, end, Placeholder})
		}
	}
	if !named && groups[2] < groups[3] {
		edits = append(edits, edit{groups[2], groups[3], Placeholder})
	}
	return edits
}
