package store

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// PostgreSQL's TEXT takes no NUL and no invalid UTF-8, and names that callers
// choose may have both. Such a byte is kept as this noncharacter and two
// hexadecimal digits, so that different names stay different.
const escape = "\uffff"

func escapeText(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") && !strings.Contains(text, escape) {
		return text
	}
	var escaped []byte
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 || text[:size] == escape {
			escaped, size = hex.AppendEncode(append(escaped, escape...), []byte(text[:1])), 1
		} else {
			escaped = append(escaped, text[:size]...)
		}
		text = text[size:]
	}
	return string(escaped)
}

func unescapeText(text string) string {
	if !strings.Contains(text, escape) {
		return text
	}
	parts := strings.Split(text, escape)
	plain := []byte(parts[0])
	for _, part := range parts[1:] {
		if b, err := hex.DecodeString(part[:min(2, len(part))]); err == nil && len(b) == 1 {
			plain = append(append(plain, b[0]), part[2:]...)
		} else { // someone else wrote it
			plain = append(append(plain, escape...), part...)
		}
	}
	return string(plain)
}
