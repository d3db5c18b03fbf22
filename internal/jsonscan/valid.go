package jsonscan

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// What ordinary JSON keeps to.
const (
	maxDepth    = 64
	maxOpenKeys = 256 // of the objects that are open at once
	maxNumber   = 100 // characters
	maxExponent = 3   // digits

	// failed is past the end of any text.
	failed = int(^uint(0) >> 2)
)

// Ordinary reports whether data is surely one value of I-JSON (RFC 7493): valid, in UTF-8, with no repeated
// key and no half of a surrogate pair. It is also false for valid JSON that is out of the ordinary, which is
// left to a full parser: deep nesting, huge numbers or objects, and keys that have escapes.
//
// If the value is an object, member is called with each of its own keys, in quotes, and values.
func Ordinary(data []byte, member func(key, value []byte)) bool {
	v := validator{data: data, member: member}
	return skipSpace(data, v.value(skipSpace(data, 0), 0, 0)) == len(data)
}

// Each method of a validator takes where a value starts, and returns where it ends, or failed.
type validator struct {
	data   []byte
	member func(key, value []byte)
	keys   [maxOpenKeys]uint32 // a stack of their hashes
}

func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && spaceBits>>data[i]&1 != 0 {
		i++
	}
	return i
}

const spaceBits uint64 = 1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r'

func (v *validator) value(i, depth, openKeys int) int {
	switch at(v.data, i) {
	case '"':
		return validString(v.data, i+1)
	case '{':
		return v.object(i, depth+1, openKeys)
	case '[':
		return v.array(i, depth+1, openKeys)
	case 't':
		return validWord(v.data, i, "true")
	case 'f':
		return validWord(v.data, i, "false")
	case 'n':
		return validWord(v.data, i, "null")
	}
	return validNumber(v.data, i)
}

func (v *validator) array(i, depth, openKeys int) int {
	data := v.data
	if depth > maxDepth {
		return failed
	}
	if i = skipSpace(data, i+1); at(data, i) == ']' {
		return i + 1
	}
	for {
		switch i = skipSpace(data, v.value(i, depth, openKeys)); at(data, i) {
		case ',':
			i = skipSpace(data, i+1)
		case ']':
			return i + 1
		default:
			return failed
		}
	}
}

func (v *validator) object(i, depth, openKeys int) int {
	data := v.data
	if depth > maxDepth {
		return failed
	}
	if i = skipSpace(data, i+1); at(data, i) == '}' {
		return i + 1
	}
	var seen uint64 // one bit for each key, which spares most a search
	for first := openKeys; at(data, i) == '"' && openKeys < maxOpenKeys; i = skipSpace(data, i+1) {
		key := i
		if i = firstUnusual(data, i+1); at(data, i) == '"' {
			i++
		} else if i = validString(data, i); i == failed || bytes.IndexByte(data[key:i], '\\') >= 0 {
			break
		}
		keyEnd, hash := i, hashOf(data, key, i)
		if seen>>(hash>>26)&1 != 0 && slices.Contains(v.keys[first:openKeys], hash) {
			break
		}
		seen, v.keys[openKeys], openKeys = seen|1<<(hash>>26), hash, openKeys+1
		if i = skipSpace(data, i); at(data, i) != ':' {
			break
		}
		start := skipSpace(data, i+1)
		if at(data, start) != '"' {
			i = v.value(start, depth, openKeys)
		} else if i = firstUnusual(data, start+1); at(data, i) == '"' {
			i++
		} else {
			i = validString(data, i)
		}
		if depth == 1 && i != failed && v.member != nil {
			v.member(data[key:keyEnd], data[start:i:i])
		}
		if i = skipSpace(data, i); at(data, i) == '}' {
			return i + 1
		} else if at(data, i) != ',' {
			break
		}
	}
	return failed
}

// hashOf is equal for equal keys.
func hashOf(data []byte, start, end int) uint32 {
	const mix = 0x9e3779b97f4a7c15
	var hash uint64
	for ; end-start > 8; start += 8 {
		hash = bits.RotateLeft64((hash^binary.LittleEndian.Uint64(data[start:]))*mix, 29)
	}
	var last uint64
	if start+8 <= len(data) {
		last = binary.LittleEndian.Uint64(data[start:]) << ((64 - 8*(end-start)) & 63)
	} else {
		for _, c := range data[start:end] {
			last = last>>8 | uint64(c)<<56
		}
	}
	return uint32((hash ^ last ^ last>>32) * mix >> 32)
}

// validString starts inside a string, where no escape or character is half read.
func validString(data []byte, i int) int {
	if i = firstUnusual(data, i); at(data, i) == '"' {
		return i + 1
	}
	var b block
	var carry escapes
	firstWide, pairEnd := -1, 0
	for ; i < len(data); i += blockSize {
		b.read(data[i:])
		escaped := carry.next(b.backslashes)
		closing := b.quotes &^ escaped
		inside := closing&-closing - 1
		if b.controls&inside != 0 {
			return failed
		}
		if firstWide < 0 && b.wide&inside != 0 {
			firstWide = i + bits.TrailingZeros64(b.wide)
		}
		for rest := escaped &^ (b.quotes | b.backslashes) & inside; rest != 0; rest &= rest - 1 {
			if letter := i + bits.TrailingZeros64(rest); ShortEscapes[at(data, letter)] == 0 && letter >= pairEnd {
				if pairEnd = validCodePoint(data, letter-1); pairEnd == failed {
					return failed
				}
			}
		}
		if closing != 0 {
			end := i + bits.TrailingZeros64(closing)
			if firstWide >= 0 && !utf8.Valid(data[firstWide:end]) {
				return failed
			}
			return end + 1
		}
	}
	return failed
}

// validCodePoint reads \u0041, or both halves of a surrogate pair.
func validCodePoint(data []byte, i int) int {
	first, ok := CodeUnit(data[i:])
	if !ok {
		return failed
	}
	if !utf16.IsSurrogate(first) {
		return i + 6
	}
	if second, _ := CodeUnit(data[i+6:]); utf16.DecodeRune(first, second) == utf8.RuneError {
		return failed
	}
	return i + 12
}

// CodeUnit decodes the \u and four hex digits that raw starts with.
func CodeUnit(raw []byte) (unit rune, ok bool) {
	var two [2]byte
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return 0, false
	}
	if _, err := hex.Decode(two[:], raw[2:6]); err != nil {
		return 0, false
	}
	return rune(two[0])<<8 | rune(two[1]), true
}

func validWord(data []byte, i int, word string) int {
	if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
		return end
	}
	return failed
}

func validNumber(data []byte, start int) int {
	i := start
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = digits(data, i)
	}
	if at(data, i) == '.' {
		i = digits(data, i+1)
	}
	if at(data, i)|0x20 == 'e' {
		if i++; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		exponent := i
		if i = digits(data, i); i-exponent > maxExponent {
			return failed
		}
	}
	if i-start > maxNumber || i >= failed {
		return failed
	}
	return i
}

// digits passes one or more.
func digits(data []byte, start int) int {
	i := start
	for at(data, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return failed
	}
	return i
}
