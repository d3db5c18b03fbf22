package named

import "strings"

// quoted masks the inside of the string literal at i.
func (f *Finder) quoted(name *Name, i int, how separator) bool {
	inside, after, ok := literal(f.text, i)
	if !ok || inside.start == inside.end || is(at(f.text, after), alphanumeric) {
		return false
	}
	inside.start += f.v.schemeLength(inside.of(f.text))
	value := inside.of(f.text)
	g := f.v.grade(value)
	switch {
	case name.Matches != nil:
	case g < name.Least:
		return false
	case oneOf(at(value, 0), "+.") && value[0] == value[len(value)-1], g < gradeRandom && oneOf(at(value, 0), "+,;) "):
		return false // code between two strings: "password:" + typed + "."
	case is(at(value, 0), quote) && oneOf(at(value, skip(value, 1, blank)), "+.&,|"):
		return false // the same inside a string of the other quote: "password='" + typed + "'"
	case g >= gradeHex:
	case only(value, letter|joiner|underscore) && f.inDocComment(inside.start):
		return false
	case how == suggests && !f.standsOut(value, g):
		return false
	case only(value, letter|underscore|joiner) && f.repeats(name, value) && f.nearCode(inside):
		return false
	}
	return f.add(name, inside, g)
}

// inDocComment reports whether a position is on a line of /** … */, where words are examples.
func (f *Finder) inDocComment(i int) bool {
	start := lineStart(f.text, i, reach)
	return start > 0 && hasAt(f.text, skip(f.text, start, blank), "*  ")
}

// standsOut reports whether a value is a secret although nothing assigns it to the name.
func (f *Finder) standsOut(value []byte, g grade) bool {
	all, _ := classesOf(value)
	return g >= gradeHex || g == gradeMixed && all&digit != 0 && all&letter != 0 && all&blank == 0
}

// repeats reports whether a value is its name's last word, or an identifier with
// a stem in it. People do choose passwords such as MySecret and my-secret.
func (f *Finder) repeats(name *Name, value []byte) bool {
	if last := name.snake[strings.LastIndexByte(name.snake, '_')+1:]; strings.EqualFold(last, string(value)) {
		return true
	}
	if name.Least > gradeLabel && only(value, lower|underscore) && !only(value, lower) {
		return true
	}
	return f.v.hasStem(value) && !only(value, lower|joiner) && (name.Least > gradeLabel || is(value[0], lower))
}

// list masks the literals of a list that opens before i.
func (f *Finder) list(name *Name, i int) (found bool) {
	for {
		i = skip(f.text, i, space)
		_, after, ok := literal(f.text, i)
		if !ok {
			return found
		}
		found = f.quoted(name, i, assigns) || found
		if i = skip(f.text, after, space); at(f.text, i) != ',' {
			return found
		}
		i++
	}
}

// add masks a value of a grade, if the name takes it.
func (f *Finder) add(name *Name, value span, g grade) bool {
	if value.start >= value.end || !f.v.accepts(name, value.of(f.text), g) {
		return false
	}
	f.Found = append(f.Found, Secret{value.start, value.end, name.Kind})
	if value.start-f.next < 16 { // a name inside this value needs no look
		f.next = max(f.next, value.end)
	}
	return true
}

// whole masks a value that its syntax delimits, such as a table's cell, less any quotes.
func (f *Finder) whole(name *Name, value span) bool {
	value = value.trim(f.text, space)
	if inside, after, ok := literal(f.text[:value.end], value.start); ok && after == value.end {
		value = inside
	}
	return f.add(name, value, f.v.grade(value.of(f.text)))
}
