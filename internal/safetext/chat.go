package safetext

import (
	"regexp"
	"strings"
)

const (
	// pictograph is a little wider than Unicode's Emoji property, which Go lacks, and leaves room for those still to come.
	pictograph = `[\x{a9}\x{ae}\x{203c}\x{2049}\x{2122}\x{2139}\x{2194}-\x{21aa}\x{231a}-\x{23ff}\x{24c2}\x{25aa}-\x{27bf}\x{2934}\x{2935}` +
		`\x{2b05}-\x{2b55}\x{3030}\x{303d}\x{3297}\x{3299}\x{1f000}-\x{1faff}]`
	styled = pictograph + `[\x{1f3fb}-\x{1f3ff}]?[\x{fe0e}\x{fe0f}]?`
	// cursive is a letter or mark of a script whose spelling uses joiners.
	cursive = `[\x{620}-\x{6d3}\x{900}-\x{dff}]`
)

// ordinary is the uses of invisible characters that hide nothing. https://www.unicode.org/reports/tr51/#Definitions
var ordinary = regexp.MustCompile(strings.Join([]string{
	// Only the flags of England, Scotland and Wales: any other run of tags is hidden text.
	`\x{1f3f4}\x{e0067}\x{e0062}(?:\x{e0065}\x{e006e}\x{e0067}|\x{e0073}\x{e0063}\x{e0074}|\x{e0077}\x{e006c}\x{e0073})\x{e007f}`,
	styled + `(?:\x{200d}` + styled + `)*`,
	`[0-9#*]\x{fe0f}\x{20e3}`,
	cursive + `(?:[\x{200c}\x{200d}]?` + cursive + `)+`,
	`[\n\t\x{a0}\x{2002}-\x{2009}\x{202f}\x{3000}]+|\r\n`,
}, "|"))

// Chat is [Text] for a message on a web page. It leaves emoji, line breaks and spaces as a chat shows them.
func Chat(text string) string {
	var shown []byte
	done := 0
	for _, span := range ordinary.FindAllStringIndex(text, -1) {
		shown = append(Append(shown, []byte(text[done:span[0]])), text[span[0]:span[1]]...)
		done = span[1]
	}
	return string(Append(shown, []byte(text[done:])))
}
