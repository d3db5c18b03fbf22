package named

import "bytes"

// Secret is the place of a secret in a text.
type Secret struct {
	Start, End int
	Kind       string
}

// Finder finds the secrets of one text. Its user finds the stems, in the same
// pass as its other patterns.
type Finder struct {
	Found []Secret // in no order, and they may overlap

	v        *Vocabulary
	text     []byte
	next     int   // stems before this are dealt with
	tableEnd int   // lines before this are no table's header
	listEnd  int   // names before this are in no SQL list of columns
	blocks   []int // the ends of the indented blocks that are open
	yamlEnd  int   // of the last Kubernetes manifest
}

// Reset starts on another text.
func (f *Finder) Reset(v *Vocabulary, text []byte) {
	*f = Finder{v: v, text: text, Found: f.Found[:0], blocks: f.blocks[:0]}
}

// Stem looks for a value under the name that has a stem at the position. Positions come in order.
func (f *Finder) Stem(position int) {
	if position < f.next {
		return
	}
	text := f.text
	where := span{skipBack(text, position, nameByte), skip(text, position+1, nameByte)}
	if f.next = where.end; where.end-where.start == len(text) || text[where.end-1] == '.' {
		return
	}
	if f.inSentence(where) || f.isUsed(where.end) {
		return
	}
	if before := at(text, where.start-1); before == '\\' && oneOf(text[where.start], "nrt") && where.start < position {
		where.start++
	}
	name := f.v.Lookup(where.of(text))
	if name.Secret() && name.Least == gradeRandom && at(text, where.start-1) == ' ' && is(at(text, where.start-2), letter) {
		name = f.v.Lookup(text[skipBack(text, where.start-1, letter):where.end]) // "API key", "public key"
	}
	if !name.Secret() {
		return
	}
	if f.table(where) || f.assigned(name, where) {
		return
	}
	f.paired(name, where)
	f.manifest(name, where)
}

// inSentence reports whether plain words follow a name. Most names in most texts end here.
func (f *Finder) inSentence(where span) bool {
	if at(f.text, where.end) != ' ' {
		return false
	}
	end := skip(f.text, where.end+1, lower)
	if end == where.end+1 || at(f.text, end) != ' ' || !is(at(f.text, end+1), letter) {
		return false
	}
	switch string(f.text[where.end+1 : end]) {
	case "is", "for": // "the password is x", "password for ann: x"
		return at(f.text, skip(f.text, end+1, lower)) == ' '
	}
	return !hasAt(f.text, end, " machine ") && !hasAt(f.text, end, " account ")
}

// isUsed reports whether code only passes or calls the name that ends at i: check(password), get("token", 5), x := f(y).
func (f *Finder) isUsed(i int) bool {
	text := f.text
	switch quoted := is(at(text, i), quote); {
	case quoted && hasAt(text, i+1, ", "):
		return is(at(text, i+3), digit)
	case quoted:
		i++
	case at(text, i) == '(':
		return !is(at(text, i+1), quote) && !is(at(text, i+2), quote)
	case hasAt(text, i, " = "), hasAt(text, i, " := "):
		end := skip(text, skip(text, i+3, blank), nameByte)
		if at(text, end) != '(' || !is(at(text, end+1), quote) {
			return hasAt(text, end, "()")
		}
		inside := skip(text, end+2, nameByte)
		return inside-end <= f.v.RandomLength && is(at(text, inside), quote) && is(text[end-1], identifier)
	}
	return at(text, i) == ')' && !oneOf(at(text, skip(text, i+1, space)), "VvF|?o") // VALUES, FROM stdin, or a default
}

// separator is what stands between a name and its value.
type separator uint8

const (
	assigns  separator = iota // = : => :=
	suggests                  // == || , ( and a blank: what follows may be anything
)

// assigned masks the value that a separator ties to a name, and reports whether there was one.
func (f *Finder) assigned(name *Name, where span) bool {
	text := f.text
	closed := f.closeName(where.end)
	i := skip(text, closed, blank)
	c, next := at(text, i), at(text, i+1)
	switch {
	case (c == '=' || c == '!') && next == '=', c == '?' && next == '?', c == '|' && next == '|':
		for i += 2; at(text, i) == '='; {
			i++
		}
		return f.quoted(name, skip(text, i, blank), suggests)
	case c == '=' && next == '>', (c == ':' || c == '?') && next == '=', c == '<' && next == '-':
		return f.value(name, where, i, i+2)
	case c == ':' && next == '-' && at(text, where.start-1) == '{':
		return f.value(name, where, i, i+2)
	case c == ':' && (next == ':' || f.isBranch(where)):
		return false
	case c == '=':
		return f.value(name, where, i, i+1)
	case c == ':':
		return f.typed(name, i+1) || f.value(name, where, i, i+1)
	case c == '(':
		return f.quoted(name, i+1, suggests)
	case c == ',':
		return f.listed(name, where, skip(text, i+1, space))
	case f.element(name, where):
		return true
	case i > closed || is(c, lineBreak):
		return f.typed(name, i) || f.spaced(name, where, i)
	}
	return false
}

// listed masks the value at i, which follows its name in a list: define('PASSWORD', 'x'), or a row of CSV.
func (f *Finder) listed(name *Name, where span, i int) bool {
	text := f.text
	switch {
	case !is(text[where.end], quote) && at(text, where.start-1) == '{': // Erlang
		return f.quoted(name.atLeast(gradeHex), i, suggests)
	case !is(text[where.end], quote):
		end := f.headEnd(i)
		return name.Certain() && is(at(text, where.start-1), lineBreak) && i == where.end+1 && endsLine(text, end) &&
			f.whole(name.atLeast(gradeHex), span{i, end})
	case at(text, skipBack(text, max(0, where.start-1), blank)-1) == '(', text[where.start] == '-':
		if end := skip(text, i, identifier); at(text, end) == '=' && f.v.IsValueField(text[i:end]) {
			i = end + 1
		}
		return f.quoted(name, i, suggests)
	}
	inside, _, ok := literal(text, i)
	return ok && name.Certain() && !f.v.hasStem(inside.of(text)) && f.quoted(name.atLeast(gradeRandom), i, suggests)
}

// closeName passes what may close a name: "password", ['password'], password[32], **password**.
func (f *Finder) closeName(i int) int {
	for start := i; i-start < 12; i++ {
		switch c := at(f.text, i); {
		case c == '[' && at(f.text, skip(f.text, i+1, digit)) == ']':
			i = skip(f.text, i+1, digit)
		case is(c, quote), c == ']', c == '*', c == ')' && i > start, c == '\\' && (is(at(f.text, i+1), quote) || at(f.text, i+1) == c):
		default:
			return i
		}
	}
	return i
}

// isBranch reports whether a colon after the name belongs to shown ? "password" : "text", or to a case.
func (f *Finder) isBranch(where span) bool {
	end := skipBack(f.text, where.start, quote|blank)
	return at(f.text, end-1) == '?' || hasAt(f.text, end-4, "case") && !is(at(f.text, end-5), identifier)
}

// typed masks the literal after a type: password: str = "x", or password string = "x".
func (f *Finder) typed(name *Name, i int) bool {
	i = skip(f.text, i, blank)
	for _, declared := range []string{"As ", "{ get; set; ", "FOR "} { // Visual Basic, C#, MySQL
		if hasAt(f.text, i, declared) {
			i = nextWord(f.text, i+len(declared))
			return at(f.text, i) == '=' && f.quoted(name, skip(f.text, i+1, blank), assigns)
		}
	}
	for start := i; i-start < 32; i++ {
		switch c := at(f.text, i); {
		case c == ' ' && at(f.text, i+1) == '=' && i > start:
			return f.quoted(name, skip(f.text, i+2, blank), assigns)
		case !is(c, identifier) && !oneOf(c, "&[]<>?."):
			return false
		}
	}
	return false
}

// value masks what follows an assignment's sign, which stands from sign up to i.
func (f *Finder) value(name *Name, where span, sign, i int) bool {
	text := f.text
	if hasAt(text, i, "** ") { // Markdown
		i += 2
	}
	start := skip(text, i, blank)
	switch c := at(text, start); {
	case endsLine(text, i), oneOf(c, "|>") && endsLine(text, skip(text, start+1, joiner)):
		if text[sign] == '=' {
			return sign > where.end && f.quoted(name, skip(text, i, space), suggests)
		}
		return text[sign] == ':' && f.block(name, where, oneOf(c, "|>"))
	case f.wrapped(name, start):
		return true
	case c == '[' && f.list(name.Element(), start+1):
		return true
	case hasAt(text, start, "ConvertTo-SecureString "), text[sign] == ':' && (hasAt(text, start, "!!") || c == '&') && at(text, until(text, start, space)) == ' ':
		start = nextWord(text, start) // also a tag or an anchor of YAML
	}
	if _, _, ok := literal(text, start); ok || is(at(text, start), quote) {
		return f.quoted(name, start, assigns)
	}
	tight := start == i && sign == where.end && text[sign] == '='
	if start > i && sign == where.end && text[sign] == '=' && bytes.IndexByte(text[start:until(text, start, space)], '=') > 0 {
		return false // password= user=ann
	}
	return f.bare(name, where, start+f.v.schemeLength(text[start:]), text[sign], tight)
}

// wrapped masks a literal that is only converted: []byte("x"), new String("x") or ("x").
func (f *Finder) wrapped(name *Name, i int) bool {
	start := i
	if hasAt(f.text, i, "new ") || hasAt(f.text, i, "[]b") {
		i += len("new ")
	}
	if i = skip(f.text, i, nameByte); hasAt(f.text, i, "::") {
		i = skip(f.text, i+2, nameByte)
	}
	if at(f.text, i) != '(' {
		return false
	}
	if i > start { // other calls take names and paths
		name = name.atLeast(gradeHex)
	}
	return f.quoted(name, skip(f.text, i+1, space), suggests)
}
