// Package jsonscan finds its way through JSON without decoding it, 64 bytes at a time.
//
// A block's quotes, backslashes and brackets become the bits of a word, from
// which a few operations tell what is escaped and what is inside a string. The
// method is that of Langdale and Lemire, "Parsing Gigabytes of JSON per Second".
package jsonscan

import "encoding/binary"

const blockSize = 64

// block has one bit for each of 64 bytes, the first in the lowest. block_amd64.s knows its layout.
type block struct {
	quotes, backslashes uint64
	opens, closes       uint64 // { and [, } and ]
	controls, wide      uint64 // bytes below a space, and beyond ASCII
}

// read takes the block that text starts with. Spaces stand in for what is past its end.
func (b *block) read(text []byte) {
	if len(text) >= blockSize {
		classify((*[blockSize]byte)(text), b)
		return
	}
	padded := spaces
	copy(padded[:], text)
	classify(&padded, b)
}

var spaces = func() (all [blockSize]byte) {
	for i := range all {
		all[i] = ' '
	}
	return all
}()

const ones, highs = 0x0101010101010101, 0x8080808080808080

// classifyPortably is what the vector code does, for every processor.
func classifyPortably(text *[blockSize]byte, b *block) {
	var quotes, backslashes, opens, closes, controls, wide uint64
	for i := 0; i < blockSize; i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		low := word &^ highs
		folded := low | ones*0x20
		quotes |= gather(^((low ^ ones*'"') + ones*0x7f | word)) << i
		backslashes |= gather(^((low ^ ones*'\\') + ones*0x7f | word)) << i
		opens |= gather(^((folded ^ ones*'{') + ones*0x7f | word)) << i
		closes |= gather(^((folded ^ ones*'}') + ones*0x7f | word)) << i
		controls |= gather(^(low + ones*(0x80-' ') | word)) << i
		wide |= gather(word) << i
	}
	*b = block{quotes, backslashes, opens, closes, controls, wide}
}

// gather packs the high bits of eight bytes into one byte.
func gather(word uint64) uint64 { return word & highs * 0x0002040810204081 >> 56 }

// escapes follows backslashes from block to block. It is 1 if the next block's first byte is escaped.
type escapes uint64

// next returns the bytes of a block that a backslash escapes.
func (carry *escapes) next(backslashes uint64) uint64 {
	const odd = 0xaaaaaaaaaaaaaaaa
	first := uint64(*carry)
	starts := backslashes &^ first
	// The subtraction runs through each row of backslashes, and leaves every other one marked.
	marks := (starts<<1 | odd) - starts ^ odd
	*carry = escapes(marks & backslashes >> 63)
	return marks ^ (backslashes | first)
}

// between sets the bits from each odd quote up to the next.
func between(quotes uint64) uint64 {
	quotes ^= quotes << 1
	quotes ^= quotes << 2
	quotes ^= quotes << 4
	quotes ^= quotes << 8
	quotes ^= quotes << 16
	return quotes ^ quotes<<32
}
