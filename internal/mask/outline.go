package mask

import (
	"regexp/syntax"
	"unicode/utf8"
)

// outlineReach is how many bytes on each side of a needle an outline looks at.
const outlineReach = 128

// outline rules out most needles that ordinary text holds, for less than it
// costs to start a regular expression. The "://" of a plain link is no URL with
// a password, because there is no "@" before the next space or quote.
type outline struct {
	may  lead      // covers every character of a match
	must [2]uint64 // the ASCII characters that every match has
}

func outlineOf(re *syntax.Regexp) outline {
	return outline{leadOf(re), mustHave(re)}
}

func mustHave(re *syntax.Regexp) [2]uint64 {
	var must charSet
	switch re.Op {
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			if len(literalClass(r, re.Flags)) == 2 {
				must.add(r)
			}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, sub := range re.Sub {
			inner := mustHave(sub)
			must.ascii[0] |= inner[0]
			must.ascii[1] |= inner[1]
		}
	}
	return must.ascii
}

// fits is false only if no match can hold text[hit].
func (o *outline) fits(text []byte, hit int) bool {
	missing := o.must
	for _, step := range [...]int{1, -1} {
		for i, left := hit, outlineReach; 0 <= i && i < len(text); i, left = i+step, left-1 {
			if c := text[i]; c < utf8.RuneSelf {
				if !o.may.ascii.hasASCII(c) {
					break
				}
				missing[c/64] &^= 1 << (c % 64)
			}
			if left == 0 || missing[0]|missing[1] == 0 {
				return true
			}
		}
	}
	return false
}
