package named

import (
	"bytes"
	"slices"
)

// A value without quotes is a literal in a configuration file or a log, and an
// expression in code. What stands around it tells which.

// bare masks the unquoted value at start. An assignment is tight if it has no blanks: name=value.
func (f *Finder) bare(name *Name, where span, start int, sign byte, tight bool) bool {
	text := f.text
	if name.Matches != nil {
		return f.whole(name, span{start, until(text, start, lineBreak|quote)}) || f.whole(name, span{start, f.headEnd(start)})
	}
	if at(text, start) == '{' && tight && at(text, where.start-1) == ';' { // ODBC's quotes
		end := f.headEnd(start + 1)
		return at(text, end) == '}' && f.whole(name.Element(), span{start + 1, end})
	}
	head := span{start, f.headEnd(start)}
	if f.isCall(head) {
		line := span{start, f.valueEnd(start, true)}
		return tight && isCapitals(where.of(text)) && endsLine(text, line.end) && !bytes.ContainsAny(line.of(text), "\"'`$._,") &&
			f.whole(name.atLeast(gradeRandom), line)
	}
	leads, commented := f.leadsLine(where)
	if line := (span{start, f.valueEnd(start, true)}); leads && endsLine(text, line.end) && !oneOf(at(text, line.end-1), ",;{([") &&
		line.end > head.end && (tight && isCapitals(where.of(text)) || !f.nearCode(line)) {
		head = line // a password may hold any punctuation
	}
	if leads && !commented && !tight && name.TakesNumbers() && f.passphrase(name, head, sign) {
		return true
	}
	value := head.of(text)
	g := f.v.grade(value)
	if g < name.Least || len(value) < 4 && (!tight || !leads) {
		return false
	}
	if g >= gradeHex && f.isExpression(where, head, tight) || g < gradeHex && !f.isLiteral(name, where, head, g, setting{sign, tight, leads && !commented}) {
		return false
	}
	if !f.add(name, head, g) {
		return false
	}
	f.extend(head)
	return true
}

// passphrase masks a value of several words that fills its line. After a colon it takes more words, since a remark looks the same.
func (f *Finder) passphrase(name *Name, head span, sign byte) bool {
	line := span{head.start, skip(f.text, head.start, alphanumeric|blank)}.trim(f.text, blank)
	words := bytes.Count(line.of(f.text), []byte(" ")) + 1
	return line.end > head.end && (sign == '=' || words >= 4) && is(at(f.text, skip(f.text, line.end, blank)), lineBreak) &&
		!f.nearCode(line) && f.whole(name.atLeast(gradeWord), line)
}

// extend makes the latest secret cover what its head left out, however long that is.
func (f *Finder) extend(head span) {
	end := head.end
	for more := f.valueEnd(end, false); more > end; more = f.valueEnd(end, false) {
		end = more
	}
	f.Found[len(f.Found)-1].End, f.next = end, max(f.next, end)
}

// setting is how a name and an unquoted value are written.
type setting struct {
	sign  byte
	tight bool
	leads bool // the name starts a line that is no comment
}

// isExpression reports whether a value that looks random is code, such as cls.KEY_X509 or e.a?r.C0:r.C1.
func (f *Finder) isExpression(where, head span, tight bool) bool {
	member := bytes.IndexByte(where.of(f.text), '.') > 0 && oneOf(at(f.text, head.end), ",;)}")
	return (!tight || member) && bytes.ContainsAny(head.of(f.text), "._") && is(f.text[head.start], letter|underscore) &&
		(member || at(f.text, head.start-2) == '=' || oneOf(at(f.text, head.end), ",;)")) && f.nearCode(head)
}

// isLiteral reports whether an unquoted value that is not random is no variable, type or prose.
func (f *Finder) isLiteral(name *Name, where, head span, g grade, how setting) bool {
	text, value := f.text, head.of(f.text)
	all, symbols := classesOf(value)
	follower := at(text, skip(text, head.end, space))
	inCode := oneOf(follower, ",)}]") || follower == ';' && !f.inConnectionString(where, head)
	variable := g < gradeMixed && all&(lower|upper) == lower|upper && is(value[0], lower) ||
		!symbols && all&(digit|underscore) == underscore && how.sign != ':'
	switch {
	case bytes.IndexByte(value, '.') > 0 && !symbols && all&letter != 0 && !is(value[len(value)-1], digit): // config.password
		return false
	case all == digit && len(value) < f.v.MixedLength && name.Least > gradeLabel:
		return false
	case how.tight && !inCode && (how.leads || bytes.IndexByte(where.of(text), '.') < 0):
		return isCapitals(where.of(text)) || !variable && (g == gradeMixed || !how.leads || !is(at(text, where.start-1), blank) || !f.nearCode(head))
	case variable, oneOf(value[0], "&*!@:-"), at(text, head.start-1) == ':' && !f.standsOut(value, g):
		return false
	case g == gradeMixed && f.standsOut(value, g) && only(value, alphanumeric) && !f.v.hasStem(value) &&
		(how.tight || how.sign == ':' && !inCode):
		return true
	case g == gradeMixed && f.standsOut(value, g):
		return !f.nearCode(head)
	}
	return how.leads && endsLine(text, head.end) && !f.nearCode(head)
}

// inConnectionString reports whether the semicolon after a value parts settings, and ends no statement.
func (f *Finder) inConnectionString(where, head span) bool {
	before := at(f.text, skipBack(f.text, where.start, blank)-1)
	return head.end-head.start >= 4 && (before == ';' || is(before, quote) || f.startsSetting(head.end+1)) &&
		!isCapitals(where.of(f.text)) && !f.v.hasStem(head.of(f.text)) && bytes.IndexByte(where.of(f.text), '.') < 0
}

func isCapitals(name []byte) bool { return only(name, upper|digit|underscore) }

// headEnd returns where a value ends at the earliest.
func (f *Finder) headEnd(i int) int {
	for end := min(len(f.text), i+reach); i < end; i++ {
		if c := f.text[i]; is(c, space|quote) || oneOf(c, `,;()[]{}<>\`) || c == '&' && f.startsSetting(i+1) {
			break
		}
	}
	return i
}

// valueEnd returns where a value ends at the latest. Unless it has its line to
// itself, the punctuation at its end belongs to the text around it.
func (f *Finder) valueEnd(start int, ownsLine bool) int {
	i := start
	for end := min(len(f.text), i+reach); i < end; i++ {
		c := f.text[i]
		if is(c, space) || oneOf(c, ",;&") && f.startsSetting(i+1) || !ownsLine && (is(c, quote) || oneOf(c, `<\`)) {
			break
		}
	}
	for !ownsLine && i > start && oneOf(f.text[i-1], ",;)]}>") {
		i--
	}
	return i
}

// startsSetting reports whether name= or "User Id=" stands at i.
func (f *Finder) startsSetting(i int) bool {
	if hasAt(f.text, i, "amp;") {
		i += len("amp;")
	}
	end := skip(f.text, i, nameByte)
	if at(f.text, end) == ' ' && is(at(f.text, i), upper) && at(f.text, i-1) == ';' {
		end = skip(f.text, end+1, letter|blank)
	}
	return end > i && at(f.text, end) == '='
}

// isCall reports whether a value starts as getenv(…), env[…], Vec<…> or ${…} do.
func (f *Finder) isCall(head span) bool {
	if !oneOf(at(f.text, head.end), "([{<") {
		return false
	}
	end := until(f.text, head.end, space)
	rest := f.text[head.end:end]
	return head.start == head.end || bytes.ContainsAny(rest, "\"'`") || oneOf(f.text[end-1], "([{,;)]}>") ||
		f.text[head.end-1] == '$' || !is(at(f.text, skip(f.text, end, blank)), lineBreak) || bytes.IndexByte(head.of(f.text), '.') > 0
}

var lineOpeners = []string{"export", "set", "SET", "ENV", "ARG"}

// leadsLine reports whether a name is the first thing on its line, after
// indentation, a list's dash, a comment's mark, a line number or grep's file name.
func (f *Finder) leadsLine(where span) (leads, commented bool) {
	start := lineStart(f.text, where.start, reach)
	if start < 0 {
		return false, false
	}
	for field := range bytes.FieldsSeq(f.text[start:where.start]) {
		all, _ := classesOf(field)
		switch {
		case all&quote != 0 || bytes.ContainsAny(field, "(={,"):
			return false, false
		case all&letter == 0:
			commented = commented || bytes.ContainsAny(field, "#/*;")
		case oneOf(field[len(field)-1], ":-") && bytes.ContainsAny(field, "./"), slices.Contains(lineOpeners, string(field)):
		default:
			return false, false
		}
	}
	return true, commented
}

// nearCode reports whether the lines around a value call functions or end as statements do.
func (f *Finder) nearCode(value span) bool {
	from := max(0, value.start-reach)
	return isCode(f.text[from:value.start]) || isCode(f.text[value.end:min(len(f.text), value.end+reach)])
}

func isCode(text []byte) bool {
	for line := range bytes.Lines(text) {
		whole := line[len(line)-1] == '\n' || len(text) < reach
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' || line[0] == ';' && len(line) > 1 {
			continue
		}
		if whole && oneOf(line[len(line)-1], "{(,;") || bytes.HasPrefix(line, []byte("self.")) || bytes.HasPrefix(line, []byte("return ")) {
			return true
		}
		for i, c := range line {
			if c == '(' && is(at(line, i-1), identifier) {
				return true
			}
		}
	}
	return false
}
