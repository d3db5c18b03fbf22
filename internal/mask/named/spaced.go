package named

import (
	"bytes"
	"slices"
)

// spaced masks a value that only blanks part from its name: --password x,
// PASSWORD 'x', requirepass x, "the password is x".
func (f *Finder) spaced(name *Name, where span, i int) bool {
	text := f.text
	flag := text[where.start] == '-' && !is(at(text, where.start-1), identifier)
	switch next := skip(text, i, space); {
	case flag && is(at(text, i), lineBreak) && hasAt(text, next, "- "), flag && at(text, i) == '\\': // a YAML list, or a continued line
		i = skip(text, next+1, space)
	case hasAt(text, i, "for ") && at(text, nextWord(text, i+4)-2) == ':':
		i = nextWord(text, i+4)
	case is(at(text, i), lineBreak) && is(at(text, where.start-1), lineBreak) && name.Certain():
		return f.column(name.atLeast(gradeHex), next)
	case slices.Contains(connectives, string(text[i:until(text, i, space)])),
		is(at(text, i), digit) && at(text, i+1) == ' ', // a router's type of encryption
		hasAt(text, i, "| ") && !oneOf(text[where.end], `"'`) && oneOf(at(text, skipBack(text, where.start, letter|blank|quote)-1), "|\n\x00"):
		i = nextWord(text, i)
	}
	if inside, after, ok := literal(text, i); ok {
		if name.TakesNumbers() && text[i] != '`' && (endsStatement(text, after) || name.written == "PASSWORD") && bytes.IndexByte(inside.of(text), ' ') < 0 {
			return f.quoted(name, i, assigns)
		}
		return f.quoted(name, i, suggests)
	}
	head := span{i, until(text, i, space|quote)}
	if all, symbols := classesOf(head.of(text)); all&^joiner == lower && !symbols && !f.inNetrc(where) {
		return false // the next word of a sentence
	}
	for head.end > head.start && oneOf(text[head.end-1], ".,;:)") {
		head.end--
	}
	value := head.of(text)
	g := f.v.grade(value)
	switch {
	case g < name.Least, oneOf(at(value, 0), "-*&"), bytes.ContainsAny(bytes.TrimRight(value, "="), `=([{<\`), name.Least == gradeRandom:
		return false
	case g >= gradeHex, f.inNetrc(where):
	case !f.standsOut(value, g):
		return false
	case !flag && (name.Least > gradeWord || !endsStatement(text, head.end) && at(text, head.end+1) != '|' || f.nearCode(head)):
		return false
	}
	if !f.add(name, head, g) {
		return false
	}
	if head.end-head.start == reach {
		f.extend(head)
	}
	return true
}

var connectives = []string{"is", "is:", "or"}

func nextWord(text []byte, i int) int { return skip(text, until(text, i, space), blank) }

func endsStatement(text []byte, i int) bool {
	return endsLine(text, i) || oneOf(text[i], ";.") && is(at(text, i+1), space|quote)
}

// inNetrc reports whether a name follows "login NAME", as in .netrc, or "user NAME" on the line before.
func (f *Finder) inNetrc(where span) bool {
	if string(where.of(f.text)) != "password" {
		return false
	}
	gap := skipBack(f.text, where.start, space)
	end := skipBack(f.text, skipBack(f.text, gap, nameByte), blank)
	if at(f.text, end-1) == '@' {
		end = skipBack(f.text, skipBack(f.text, end-1, nameByte), blank)
	}
	if hasAt(f.text, end-5, "\nuser") {
		return is(f.text[gap], lineBreak)
	}
	before := f.text[max(0, end-reach):end]
	return hasAt(f.text, end-5, "login") && (bytes.Contains(before, []byte("machine ")) || bytes.Contains(before, []byte("default")))
}
