package mask

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/postern-mcp/postern/internal/jsonscan"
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
		q.escaped, i = true, jsonscan.ClosingQuote(src, i)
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
		written, read := jsonscan.CopyPlain(out[n:], raw[i:])
		i, n = i+read, n+written
		plain := len(raw[i:]) - len(fromByte(raw[i:], '\\'))
		if n, i = n+copy(out[n:], raw[i:i+plain]), i+plain; i < len(raw) {
			r, size := readEscape(raw[i:])
			i, n = i+size, n+utf8.EncodeRune(out[n:], r)
		}
	}
	return out[:n]
}

// readEscape decodes the escape that raw starts with. The backslash of one that
// JSON does not have stands for itself.
func readEscape(raw []byte) (r rune, size int) {
	if len(raw) > 1 && jsonscan.ShortEscapes[raw[1]] != 0 {
		return rune(jsonscan.ShortEscapes[raw[1]]), 2
	}
	r, ok := jsonscan.CodeUnit(raw)
	if !ok {
		return rune(raw[0]), 1
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := jsonscan.CodeUnit(raw[6:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return r, 6
	}
	return r, 12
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
