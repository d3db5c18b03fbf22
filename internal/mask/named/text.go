package named

import "bytes"

// class is a set of kinds of byte.
type class uint16

const (
	lower class = 1 << iota
	upper
	digit
	underscore
	joiner // the other bytes between a name's words
	blank
	lineBreak
	quote
	wide // part of a character beyond ASCII

	letter       = lower | upper
	alphanumeric = letter | digit
	identifier   = alphanumeric | underscore
	nameByte     = identifier | joiner
	space        = blank | lineBreak
)

var classes = func() (table [256]class) {
	for c, members := range map[class]string{
		lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", digit: "0123456789",
		underscore: "_", joiner: ".-", blank: " \t", lineBreak: "\r\n\x00\x1b", quote: "\"'`",
	} {
		for _, member := range []byte(members) {
			table[member] = c
		}
	}
	for b := 0x80; b < len(table); b++ {
		table[b] = wide
	}
	return table
}()

func is(b byte, c class) bool { return classes[b]&c != 0 }

// at returns text[i], or outside the text a zero, which counts as a line break.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// reach is how many bytes any one look to the left or right takes in. It keeps
// the work for each name constant, whatever the text.
const reach = 256

// skip returns the first position from i on whose byte is not of the class.
func skip(text []byte, i int, c class) int {
	text = text[:min(len(text), i+reach)]
	for uint(i) < uint(len(text)) && is(text[i], c) {
		i++
	}
	return i
}

// skipBack returns where the bytes of the class that end before i start.
func skipBack(text []byte, i int, c class) int {
	for end := max(0, i-reach); i > end && is(text[i-1], c); {
		i--
	}
	return i
}

// until returns the first position from i on whose byte is of the class.
func until(text []byte, i int, c class) int {
	for end := min(len(text), i+reach); i < end && !is(text[i], c); {
		i++
	}
	return i
}

func hasAt(text []byte, i int, prefix string) bool {
	return i >= 0 && len(text)-i >= len(prefix) && text[i] == prefix[0] && string(text[i:i+len(prefix)]) == prefix
}

func oneOf(b byte, set string) bool {
	for i := range len(set) {
		if set[i] == b {
			return true
		}
	}
	return false
}

// classesOf returns the kinds of byte in a text, and whether it has any of no kind.
func classesOf(text []byte) (all class, symbols bool) {
	for _, b := range text {
		all |= classes[b]
		symbols = symbols || classes[b] == 0
	}
	return all, symbols
}

func only(text []byte, c class) bool {
	all, symbols := classesOf(text)
	return !symbols && all&^c == 0
}

// lineStart returns where the line that holds i starts, or -1 if that is more than limit bytes back.
func lineStart(text []byte, i, limit int) int {
	from := max(0, i-limit)
	if n := bytes.LastIndexByte(text[from:i], '\n'); n >= 0 {
		return from + n + 1
	}
	if from > 0 {
		return -1
	}
	if hasAt(text, 0, "\ufeff") && i >= 3 {
		return 3
	}
	return 0
}

// lineEnd returns where the line that holds i ends, and where the next starts.
func lineEnd(text []byte, i int) (end, next int) {
	n := bytes.IndexByte(text[i:], '\n')
	if n < 0 {
		return len(text), len(text)
	}
	if n > 0 && text[i+n-1] == '\r' {
		return i + n - 1, i + n + 1
	}
	return i + n, i + n + 1
}

// endsLine reports whether only blanks or a comment follow i on its line.
func endsLine(text []byte, i int) bool {
	next := skip(text, i, blank)
	return is(at(text, next), lineBreak) || next > i && oneOf(text[next], "#;")
}

// span is the bytes from start up to end.
type span struct{ start, end int }

func (s span) of(text []byte) []byte { return text[s.start:s.end] }

// trim takes the bytes of a class off both ends.
func (s span) trim(text []byte, c class) span {
	for s.start < s.end && is(text[s.start], c) {
		s.start++
	}
	for s.start < s.end && is(text[s.end-1], c) {
		s.end--
	}
	return s
}

// literal reads the string literal at i, of any language: "a", 'a', b'a', @"a",
// """a""" or \"a\". It returns what is inside, and the position after it.
func literal(text []byte, i int) (inside span, after int, ok bool) {
	if oneOf(at(text, i), "brufNELR@") && is(at(text, i+1), quote) {
		i++
	}
	open := i
	for at(text, i) == '\\' && i-open < 8 {
		i++
	}
	mark := at(text, i)
	if !is(mark, quote) {
		return span{}, 0, false
	}
	if i++; at(text, i) == mark && at(text, i+1) == mark && is(at(text, i+2), alphanumeric) {
		i += 2
	}
	closer := string(text[open:i])
	for end := i; end < len(text) && text[end] != '\n'; end++ {
		switch c := text[end]; {
		case c == mark && at(text, end+1) == mark && mark == '\'' && end > i && len(closer) == 1: // doubled, as in SQL
			end++
		case c == closer[0] && hasAt(text, end, closer):
			return span{i, end}, end + len(closer), true
		case c == '\\':
			end++
		case end+1 == len(text): // the text was cut short
			return span{i, len(text)}, len(text), only(text[i:], nameByte)
		}
	}
	return span{}, 0, false
}
