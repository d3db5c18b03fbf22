// Package safetext makes other people's text safe to show in a terminal.
package safetext

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text spells out as \uXXXX each character that a terminal would obey or a
// reader could not see. Compact JSON keeps its meaning.
func Text(text string) string {
	return string(Append(nil, []byte(text)))
}

// Append appends the [Text] of src to dst.
func Append(dst, src []byte) []byte {
	done := 0
	for i := 0; i < len(src); {
		if ' ' <= src[i] && src[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(src[i:])
		if !visible(r) {
			dst, done = append(dst, src[done:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
		i += size
	}
	return append(dst, src[done:]...)
}

func visible(r rune) bool {
	const brailleBlank = '\u2800'
	return unicode.IsPrint(r) && r != utf8.RuneError && r != brailleBlank &&
		!unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
