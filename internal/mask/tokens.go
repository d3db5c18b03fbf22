package mask

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// quoted is the place of a string, without its quotes.
type quoted struct {
	start, end int
	after      int  // past the closing quote; equal to end if the line ended first
	escaped    bool // it holds a backslash
}

// scanString reads the string whose opening quote is at src[open].
func scanString(src []byte, open int) quoted {
	q := quoted{start: open + 1}
	i := nextInString(src, q.start)
	if i < len(src) && src[i] == '\\' {
		q.escaped, i = true, closingQuote(src, i)
	}
	q.end, q.after = i, i
	if i < len(src) && src[i] == '"' {
		q.after++
	}
	return q
}

// unescape appends what the inside of a string stands for.
func unescape(out, raw []byte) []byte {
	n := len(out)
	out = slices.Grow(out, len(raw))[:n+len(raw)] // no escape is shorter than its character
	for i := 0; i < len(raw); {
		if i+8 <= len(raw) { // copy eight bytes, and keep those before a backslash
			word := binary.LittleEndian.Uint64(raw[i:])
			binary.LittleEndian.PutUint64(out[n:], word)
			word ^= ones * '\\'
			zeros := (word - ones) &^ word & highs
			if zeros == 0 {
				i, n = i+8, n+8
				continue
			}
			plain := bits.TrailingZeros64(zeros) / 8
			i, n = i+plain, n+plain
		}
		switch {
		case raw[i] != '\\':
			out[n], i, n = raw[i], i+1, n+1
		case i+1 < len(raw) && shortEscapes[raw[i+1]] != 0:
			out[n], i, n = shortEscapes[raw[i+1]], i+2, n+1
		default:
			r, size := readEscape(raw[i:])
			i, n = i+size, n+utf8.EncodeRune(out[n:], r)
		}
	}
	return out[:n]
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// readEscape decodes the escape that raw starts with. The backslash of one that
// JSON does not have stands for itself.
func readEscape(raw []byte) (r rune, size int) {
	if len(raw) > 1 && shortEscapes[raw[1]] != 0 {
		return rune(shortEscapes[raw[1]]), 2
	}
	r, ok := readCodeUnit(raw)
	if !ok {
		return rune(raw[0]), 1
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := readCodeUnit(raw[6:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return r, 6
	}
	return r, 12
}

func readCodeUnit(raw []byte) (rune, bool) {
	var unit [2]byte
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(unit[:], raw[2:6])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// relocate turns edits of what a string stands for into edits of src, where it
// is written, so that the rest of the string keeps its spelling.
func relocate(edits []edit, src []byte, q quoted) {
	raw, decoded := q.start, 0
	seek := func(target int) int {
		for decoded < target {
			plain := nextInString(src[:min(q.end, raw+target-decoded)], raw) - raw
			if raw, decoded = raw+plain, decoded+plain; decoded < target {
				r, size := readEscape(src[raw:q.end])
				raw, decoded = raw+size, decoded+utf8.RuneLen(r)
			}
		}
		return raw
	}
	for i, e := range edits {
		if e.with != Placeholder {
			e.with = escaper.Replace(e.with)
		}
		edits[i] = edit{seek(e.start), seek(e.end), e.with, e.kind}
	}
}

func isSpace(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r')
}

var valueEnds = [256]bool{',': true, '}': true, ']': true, ':': true, ' ': true, '\n': true, '\t': true, '\r': true}

// endsValue reports whether JSON allows c right after a value or key.
func endsValue(c byte) bool { return valueEnds[c] }

func skipSpace(src []byte, i int) int {
	for i < len(src) && isSpace(src[i]) {
		i++
	}
	return i
}

// wordEnd returns the end of the number, true, false, null or stray word at src[i].
func wordEnd(src []byte, i int) int {
	i++
	for i < len(src) && !endsValue(src[i]) && src[i] != '"' && src[i] != '{' && src[i] != '[' {
		i++
	}
	return i
}

// field returns the string or word under a key of the valid JSON object that src
// starts with. A key spelled with escapes is not found, and so earns no exemption.
func field(src []byte, key string) []byte {
	for i, depth := 0, 0; i < len(src); i++ {
		switch src[i] {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return nil
			}
		case '"':
			q := scanString(src, i)
			i = q.after - 1
			if depth == 1 && string(src[q.start:q.end]) == key {
				if rest, ok := bytes.CutPrefix(src[skipSpace(src, q.after):], []byte(":")); ok {
					return scalar(rest[skipSpace(rest, 0):])
				}
			}
		}
	}
	return nil
}

// scalar returns the string, with its quotes, or the word that src starts with.
func scalar(src []byte) []byte {
	switch {
	case len(src) == 0 || src[0] == '{' || src[0] == '[':
		return nil
	case src[0] == '"':
		return src[:scanString(src, 0).after]
	}
	return src[:wordEnd(src, 0)]
}
