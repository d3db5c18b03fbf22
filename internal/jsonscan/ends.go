package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// plainRun is how far a string is read in words. Most end sooner, and a block costs more to start.
const plainRun = 32

// firstUnusual returns the position of the first quote, backslash, control character or byte beyond ASCII
// from i on. It may stop short of that, after plainRun bytes or near the end.
func firstUnusual(data []byte, i int) int {
	for last := min(i+plainRun, len(data)-7); i < last; i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		if found := ((word ^ ones*'"') - ones | ((word ^ ones*'\\') - ones) | (word - ones*' ') | word) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	return i
}

// ClosingQuote returns the position of the first quote from i on that is not escaped. In a text
// that is not JSON, a string also ends with its line, or with the text.
func ClosingQuote(data []byte, i int) int {
	if i = firstUnusual(data, i); i < len(data) && data[i] == '"' {
		return i
	}
	var b block
	var carry escapes
	for ; i < len(data); i += blockSize {
		b.read(data[i:])
		for ends := b.quotes&^carry.next(b.backslashes) | b.controls; ends != 0; ends &= ends - 1 {
			if end := i + bits.TrailingZeros64(ends); data[end] == '"' || data[end] == '\n' {
				return end
			}
		}
	}
	return len(data)
}

// ContainerEnd returns the position after the object or array that opens at i in valid JSON.
func ContainerEnd(data []byte, i int) int {
	var b block
	var carry escapes
	var inString uint64
	for depth := 0; i < len(data); i += blockSize {
		b.read(data[i:])
		inString = between(b.quotes&^carry.next(b.backslashes)) ^ uint64(int64(inString)>>63)
		opens, closes := b.opens&^inString, b.closes&^inString
		if closed := bits.OnesCount64(closes); closed < depth {
			depth += bits.OnesCount64(opens) - closed
			continue
		}
		for brackets := opens | closes; brackets != 0; brackets &= brackets - 1 {
			at := bits.TrailingZeros64(brackets)
			if depth += 2*int(opens>>at&1) - 1; depth == 0 {
				return i + at + 1
			}
		}
	}
	return len(data)
}

// CopyPlain copies the inside of a string to out, which is as long, and decodes its escapes of one letter.
// It stops near the end, and at any other escape. It returns how many bytes it has written and read.
func CopyPlain(out, raw []byte) (written, read int) {
	var b block
	for read+2*blockSize <= len(raw) {
		text, to := (*[2 * blockSize]byte)(raw[read:]), (*[2 * blockSize]byte)(out[written:])
		classify((*[blockSize]byte)(text[:]), &b)
		var carry escapes
		from, n := 0, 0
		*(*[blockSize]byte)(to[:]) = [blockSize]byte(text[:])
		for starts := b.backslashes &^ carry.next(b.backslashes); starts != 0; starts &= starts - 1 {
			at := bits.TrailingZeros64(starts) % blockSize
			n = (n + at - from) & (blockSize - 1)
			c := ShortEscapes[text[at+1]]
			if c == 0 {
				return written + n, read + at
			}
			// Too much is copied, which costs less than to find out how much is needed.
			*(*[blockSize]byte)(to[n:]) = [blockSize]byte(text[at+1:])
			to[n], n, from = c, n+1, at+2
		}
		rest := max(0, blockSize-from)
		written, read = written+n+rest, read+from+rest
	}
	return written, read
}

// ShortEscapes has what a backslash and one more character stand for, or zero.
var ShortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}
