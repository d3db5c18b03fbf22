package mask

import (
	"bytes"
	"math/bits"
	"regexp/syntax"
	"unicode/utf8"
)

// outlineReach is how many bytes on each side of a needle an outline looks at.
const outlineReach = 128

// outline rules out most needles that ordinary text holds, for less than it
// costs to start a regular expression. The "://" of a plain link is no URL with
// a password, because there is no "@" before the next space or quote.
type outline struct {
	may  [256]bool // the bytes that a match may hold
	must [2]uint64 // the ASCII characters that every match has
}

func outlineOf(re *syntax.Regexp) *outline {
	o, all := &outline{must: mustHave(re)}, leadOf(re)
	for b := range o.may {
		o.may[b] = b >= utf8.RuneSelf || all.ascii.hasASCII(byte(b))
	}
	return o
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
	if o.must == [2]uint64{} {
		return true
	}
	start, end := hit, hit
	for first := max(0, hit-outlineReach); start > first && o.may[text[start-1]]; {
		start--
	}
	for last := min(len(text), hit+outlineReach); end < last && o.may[text[end]]; {
		end++
	}
	if hit-start == outlineReach || end-hit == outlineReach {
		return true
	}
	for half := 1; half >= 0; half-- { // "@" is in the upper half, and is missing most often
		for must := o.must[half]; must != 0; must &= must - 1 {
			if bytes.IndexByte(text[start:end], byte(64*half+bits.TrailingZeros64(must))) < 0 {
				return false
			}
		}
	}
	return true
}
