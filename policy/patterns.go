package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

type bitset []byte

func newBitset(size int) bitset { return make(bitset, (size+7)/8) }
func (b bitset) add(i int)      { b[i/8] |= 1 << (i % 8) }
func (b bitset) has(i int) bool { return b[i/8]&(1<<(i%8)) != 0 }

// patternIndex finds the entries whose patterns under one key may fit a text. It ignores
// letter case, as addresses do, and of a pattern with * it knows only the longest piece.
type patternIndex struct {
	always bitset // the entries that lack the key, or take any text
	whole  map[string][]int
	pieces map[piece][]int
	shapes []piece // each place and length that some piece has, once
}

// piece is text that stands at the start of a name, at its end, or anywhere.
type piece struct {
	at     place
	length int
	text   string
}

type place int

const (
	anywhere place = iota
	atStart
	atEnd
)

// indexPatterns files each pattern under all the spellings that it has.
func indexPatterns(entries []*ast.Term, key string, spellings func(wanted string) []string) patternIndex {
	x := patternIndex{always: newBitset(len(entries)), whole: map[string][]int{}, pieces: map[piece][]int{}}
	for i, entry := range entries {
		patterns := elementsOf(member(entry, key))
		if len(patterns) == 0 {
			x.always.add(i)
		}
		for _, wanted := range patterns {
			for _, spelling := range spellings(textOf(wanted)) {
				x.add(i, strings.ToLower(spelling))
			}
		}
	}
	return x
}

func (x *patternIndex) add(entry int, pattern string) {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		x.whole[pattern] = append(x.whole[pattern], entry)
		return
	}
	longest := piece{atStart, len(parts[0]), parts[0]}
	for i, part := range parts {
		if len(part) > longest.length {
			if longest = (piece{anywhere, len(part), part}); i == len(parts)-1 {
				longest.at = atEnd
			}
		}
	}
	if longest.length == 0 {
		x.always.add(entry)
		return
	}
	x.pieces[longest] = append(x.pieces[longest], entry)
	if shape := (piece{at: longest.at, length: longest.length}); !slices.Contains(x.shapes, shape) {
		x.shapes = append(x.shapes, shape)
	}
}

func (x *patternIndex) selects() bool { return len(x.whole)+len(x.pieces) > 0 }

// mark adds the entries that a text may fit, but for those in always.
func (x *patternIndex) mark(chosen bitset, text string) {
	if !x.selects() {
		return
	}
	add := func(entries []int) {
		for _, entry := range entries {
			chosen.add(entry)
		}
	}
	text = strings.ToLower(text)
	add(x.whole[text])
	for _, p := range x.shapes {
		first, last := 0, len(text)-p.length
		switch p.at {
		case atStart:
			last = min(last, 0)
		case atEnd:
			first = max(last, 0)
		}
		for i := first; i <= last; i++ {
			p.text = text[i : i+p.length]
			add(x.pieces[p])
		}
	}
}

var hashedName = regexp.MustCompile(`_[0-9a-f]{8}$`)

// ownNamePatterns returns patterns that a tool's own name fits if lib.match.tool takes it for the wanted one.
func ownNamePatterns(wanted string, prefixes []string) []string {
	patterns := []string{wanted}
	for _, prefix := range prefixes {
		if rest, found := strings.CutPrefix(wanted, prefix); found && hashedName.MatchString(wanted) {
			return []string{"*"}
		} else if found {
			patterns = append(patterns, rest)
		}
	}
	return patterns
}
