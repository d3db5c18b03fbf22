package mask

import (
	"math"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

const (
	maxNeedleLength = 16 // characters
	maxNeedles      = 48 // for one run of a pattern
	maxWide         = 16 // characters beyond ASCII in one charSet
)

// charSet is a small set of characters.
type charSet struct {
	ascii [2]uint64
	wide  []rune
}

func (s *charSet) add(r rune) {
	if r < utf8.RuneSelf {
		s.ascii[r/64] |= 1 << (r % 64)
	} else {
		s.wide = append(s.wide, r)
	}
}

func (s *charSet) hasASCII(c byte) bool {
	return s.ascii[c/64%2]&(1<<(c%64)) != 0
}

// needle is a literal in which each place may hold one of a few characters,
// which covers both case folding and classes such as [0-9a-f].
type needle struct {
	chars []*charSet
	ended bool // what follows in the pattern is too varied to add
}

func (n needle) isPrefixOf(text []byte) bool {
	for _, set := range n.chars {
		if len(text) == 0 {
			return false
		}
		if text[0] < utf8.RuneSelf {
			if !set.hasASCII(text[0]) {
				return false
			}
			text = text[1:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		if !slices.Contains(set.wide, r) {
			return false
		}
		text = text[size:]
	}
	return true
}

// rarity estimates in bits how seldom ordinary text holds the needle. Characters
// past the scanner's window count less: they save a regexp run, but not a look.
func (n needle) rarity() float64 {
	var bits float64
	for i, set := range n.chars {
		share := 0.002 * float64(len(set.wide)+1)
		for c := range byte(utf8.RuneSelf) {
			switch {
			case !set.hasASCII(c):
			case c == ' ':
				share += 0.15
			case 'a' <= c && c <= 'z':
				share += 0.03
			case isDigit(c): // they come in runs
				share += 0.03
			default:
				share += 0.004
			}
		}
		weight := 1.0
		if i >= window {
			weight = 0.125
		}
		bits += weight * max(0.01, -math.Log2(share))
	}
	return bits
}

// extend returns needles such that whatever starts with one of the given ones
// and goes on with a match of re starts with one of the result.
func extend(needles []needle, re *syntax.Regexp) []needle {
	if !slices.ContainsFunc(needles, func(n needle) bool { return !n.ended }) {
		return needles
	}
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText,
		syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return needles
	case syntax.OpLiteral:
		for _, r := range re.Rune[:min(len(re.Rune), maxNeedleLength)] {
			needles = extendByClass(needles, literalClass(r, re.Flags))
		}
		return needles
	case syntax.OpCharClass:
		return extendByClass(needles, re.Rune)
	case syntax.OpCapture, syntax.OpConcat:
		return extendByAll(needles, re.Sub)
	case syntax.OpAlternate:
		return extendByAny(needles, re.Sub)
	case syntax.OpQuest:
		return extendByAny(needles, []*syntax.Regexp{{Op: syntax.OpEmptyMatch}, re.Sub[0]})
	case syntax.OpPlus:
		return end(extend(needles, re.Sub[0]))
	case syntax.OpRepeat:
		for range min(re.Min, maxNeedleLength) {
			needles = extend(needles, re.Sub[0])
		}
		if re.Min == re.Max && re.Min <= maxNeedleLength {
			return needles
		}
	}
	return end(needles)
}

func extendByAll(needles []needle, sequence []*syntax.Regexp) []needle {
	for _, re := range sequence {
		needles = extend(needles, re)
	}
	return needles
}

func extendByAny(needles []needle, choices []*syntax.Regexp) []needle {
	var open, all []needle
	for _, n := range needles {
		// Past twice the window, more needles cost more than they save.
		if n.ended || len(n.chars) >= 2*window {
			all = append(all, needle{n.chars, true})
		} else {
			open = append(open, n)
		}
	}
	for _, choice := range choices {
		all = append(all, extend(open, choice)...)
		if len(all) > maxNeedles {
			return end(needles)
		}
	}
	return all
}

// extendByClass takes a class as regexp/syntax has it: pairs of first and last.
func extendByClass(needles []needle, class []rune) []needle {
	set := &charSet{}
	for pair := range slices.Chunk(class, 2) {
		for r := pair[0]; r <= pair[1]; r++ {
			// RuneError also matches bytes that are not UTF-8.
			if set.add(r); len(set.wide) > maxWide || r == utf8.RuneError {
				return end(needles)
			}
		}
	}
	longer := slices.Clone(needles)
	for i, n := range longer {
		if !n.ended {
			longer[i] = needle{append(slices.Clip(n.chars), set), len(n.chars)+1 == maxNeedleLength}
		}
	}
	return longer
}

func end(needles []needle) []needle {
	ended := slices.Clone(needles)
	for i := range ended {
		ended[i].ended = true
	}
	return ended
}

func literalClass(r rune, flags syntax.Flags) []rune {
	class := []rune{r, r}
	if flags&syntax.FoldCase != 0 {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			class = append(class, other, other)
		}
	}
	return class
}
