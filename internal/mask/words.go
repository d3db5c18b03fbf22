package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// These loops read text in words of eight bytes.

const ones, highs = 0x0101010101010101, 0x8080808080808080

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
