package mask

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// unbounded stands for any length from here up.
	unbounded = 64
	// rareEnough is the rarity past which an earlier needle beats a rarer one.
	rareEnough = 20
)

// clue says what every match of a pattern holds: a lead, then one of the needles.
type clue struct {
	needles []needle
	lead    lead
	rarity  float64 // of the commonest needle; zero if there is no clue
}

// lead describes the part of a match that comes before its needle.
type lead struct {
	ascii  charSet
	wide   bool // it may hold any character beyond ASCII
	length int  // in characters, at most
}

func findClue(re *syntax.Regexp) clue {
	best := clueAtStart([]*syntax.Regexp{re})
	consider := func(c clue) {
		if min(c.rarity, rareEnough) > best.rarity {
			best = c
		}
	}
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		consider(findClue(re.Sub[0]))
	case syntax.OpRepeat:
		if re.Min > 0 {
			consider(findClue(re.Sub[0]))
		}
	case syntax.OpAlternate:
		union := clue{rarity: rareEnough}
		for _, sub := range re.Sub {
			c := findClue(sub)
			union = clue{append(union.needles, c.needles...), union.lead.or(c.lead), min(union.rarity, c.rarity)}
		}
		consider(union)
	case syntax.OpConcat:
		var before lead
		for i, sub := range re.Sub {
			if best.rarity >= rareEnough {
				break
			}
			for _, c := range []clue{clueAtStart(re.Sub[i:]), findClue(sub)} {
				c.lead = before.then(c.lead)
				consider(c)
			}
			before = before.then(leadOf(sub))
		}
	}
	return best
}

func clueAtStart(sequence []*syntax.Regexp) clue {
	c := clue{needles: extendByAll([]needle{{}}, sequence), rarity: rareEnough}
	for _, n := range c.needles {
		c.rarity = min(c.rarity, n.rarity())
	}
	return c
}

// leadOf returns a lead that covers every match of re.
func leadOf(re *syntax.Regexp) lead {
	var l lead
	switch re.Op {
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			l = l.then(leadOfClass(literalClass(r, re.Flags)))
		}
	case syntax.OpCharClass:
		l = leadOfClass(re.Rune)
	case syntax.OpAnyChar:
		l = leadOfClass([]rune{0, unicode.MaxRune})
	case syntax.OpAnyCharNotNL:
		l = leadOfClass([]rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune})
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			l = l.or(leadOf(sub))
		}
	default:
		for _, sub := range re.Sub {
			l = l.then(leadOf(sub))
		}
	}
	switch {
	case re.Op == syntax.OpStar, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Max < 0:
		l.length = min(l.length*unbounded, unbounded)
	case re.Op == syntax.OpRepeat:
		l.length = min(l.length*re.Max, unbounded)
	}
	return l
}

func leadOfClass(class []rune) lead {
	l := lead{length: 1}
	for pair := range slices.Chunk(class, 2) {
		for r := pair[0]; r <= min(pair[1], utf8.RuneSelf-1); r++ {
			l.ascii.add(r)
		}
		l.wide = l.wide || pair[1] >= utf8.RuneSelf
	}
	return l
}

func (l lead) or(other lead) lead {
	l.ascii.ascii[0] |= other.ascii.ascii[0]
	l.ascii.ascii[1] |= other.ascii.ascii[1]
	l.wide = l.wide || other.wide
	l.length = max(l.length, other.length)
	return l
}

func (l lead) then(next lead) lead {
	both := l.or(next)
	both.length = min(l.length+next.length, unbounded)
	return both
}

// start returns where the longest lead that ends at text[end] starts, from floor on.
func (l *lead) start(text []byte, floor, end int) int {
	for taken := 0; end > floor && (taken < l.length || l.length == unbounded); taken++ {
		r, size := utf8.DecodeLastRune(text[floor:end])
		if r < utf8.RuneSelf && !l.ascii.hasASCII(byte(r)) || r >= utf8.RuneSelf && !l.wide {
			break
		}
		end -= size
	}
	return end
}

// skip returns a regular expression that passes over as little of a lead as it can.
func (l *lead) skip() string {
	var class strings.Builder
	for c := range byte(utf8.RuneSelf) {
		if l.ascii.hasASCII(c) {
			fmt.Fprintf(&class, `\x%02x`, c)
		}
	}
	if l.wide {
		class.WriteString(`\x80-\x{10ffff}`)
	}
	switch {
	case class.Len() == 0:
		return ""
	case l.length == unbounded:
		return "[" + class.String() + "]*?"
	}
	return fmt.Sprintf("[%s]{0,%d}?", class.String(), l.length)
}
