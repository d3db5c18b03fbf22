package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// These loops read text in words of eight bytes.

const ones, highs = 0x0101010101010101, 0x8080808080808080

// equalBytes sets the high bit of each of eight bytes that is c.
func equalBytes(word uint64, c byte) uint64 {
	word ^= ones * uint64(c)
	return ^(word&^highs + (highs - ones) | word) & highs
}

// closingQuote returns where a string ends whose first backslash is at first: at a quote, or with its line.
func closingQuote(src []byte, first int) int {
	for i, lineChecked := first+1, first; ; i++ {
		i = nextLooseQuote(src, i)
		if n := bytes.IndexByte(src[lineChecked:i], '\n'); n >= 0 {
			return lineChecked + n
		}
		backslashes := 0
		for i-backslashes > first && src[i-backslashes-1] == '\\' {
			backslashes++
		}
		if i == len(src) || backslashes%2 == 0 {
			return i
		}
		lineChecked = i
	}
}

// nextLooseQuote returns the position of a quote from i on, passing only such as have one backslash before them.
// Where quotes are dense, as in JSON inside JSON, it tests eight bytes at once.
func nextLooseQuote(src []byte, i int) int {
	for lastQuote := i; i >= 2 && i+8 <= len(src) && i-lastQuote < 24; i += 8 {
		if quotes := equalBytes(binary.LittleEndian.Uint64(src[i:]), '"'); quotes != 0 {
			before := equalBytes(binary.LittleEndian.Uint64(src[i-1:]), '\\')
			if loose := quotes & (^before | before<<8 | equalBytes(uint64(src[i-2]), '\\')); loose != 0 {
				return i + bits.TrailingZeros64(loose)/8
			}
			lastQuote = i
		}
	}
	return len(src) - len(fromByte(src[i:], '"'))
}

// fromByte returns text from the first c on, or nothing.
func fromByte(text []byte, c byte) []byte {
	if i := bytes.IndexByte(text, c); i >= 0 {
		return text[i:]
	}
	return nil
}

// nextStructure returns the position of the next quote, backslash, bracket or bar, eight bytes at a time.
func nextStructure(src []byte, i int) int {
	for ; i+8 <= len(src); i += 8 {
		word := binary.LittleEndian.Uint64(src[i:])
		quotes, folded := word^(ones*'"'), (word|ones*0x20)&^highs
		brackets := (folded + ones*(0x80-'{')) &^ (folded + ones*(0x7f-'}')) &^ word
		if found := ((quotes-ones)&^quotes | brackets) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(src) && src[i] != '"' && (src[i]|0x20 < '{' || src[i]|0x20 > '}') {
		i++
	}
	return i
}

// nextInString returns the position of the next quote, backslash or newline.
// It looks at eight bytes at a time.
func nextInString(src []byte, i int) int {
	for ; i+8 <= len(src); i += 8 {
		word := binary.LittleEndian.Uint64(src[i:])
		a, b, c := word^(ones*'"'), word^(ones*'\\'), word^(ones*'\n')
		if zeros := ((a-ones)&^a | (b-ones)&^b | (c-ones)&^c) & highs; zeros != 0 {
			return i + bits.TrailingZeros64(zeros)/8
		}
	}
	for i < len(src) && src[i] != '"' && src[i] != '\\' && src[i] != '\n' {
		i++
	}
	return i
}
