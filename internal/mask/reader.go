package mask

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// reader finds the values in a message, or in one text that it carries, and
// pushes their edits in order.
//
// It reads valid JSON exactly and gives up on nothing else: text may hold prose,
// code, several documents, or one that was cut short. It passes over what it
// does not know, and a string ends with its line at the latest.
type reader struct {
	*walk
	src     []byte
	pos     int
	level   int   // how many strings src is inside
	scanned bool  // hits has every needle of src
	hits    []hit // those that the reader has not passed

	unmasked []byte // the last text block, if nothing in it was masked and it is still in its buffer

	found     []edit // what the text gave as it is written, in order
	validJSON []edit // the parts of the text that are valid JSON and have some of those

	siblings
}

func (r *reader) value(at location) {
	switch r.src[r.pos] {
	case '{':
		r.object(at, nil)
	case '[':
		r.array(at)
	case '"':
		if q := scanString(r.src, r.pos); at.hide == hideNothing && r.isStray(q) {
			r.pos++
		} else {
			r.str(q, at)
		}
	default:
		r.word(at)
	}
}

// enter steps into an object or array. Past the greatest depth it masks the rest.
func (r *reader) enter() bool {
	if r.depth < maxDepth {
		r.depth++
		r.pos++
		return true
	}
	if r.level == 0 {
		r.err = errTooDeep
	}
	r.edits = append(r.edits, redact(r.pos, len(r.src), kindTooDeep))
	r.pos = len(r.src)
	return false
}

// object reads an object and reports whether it was whole.
func (r *reader) object(at location, v *verdict) (whole bool) {
	at.shape = at.shape.variant(r.src[r.pos:])
	outer := r.objectStart
	if r.objectStart = r.pos; !r.enter() {
		return false
	}
	whole = r.members(at, true, v)
	r.objectStart = outer
	r.leave()
	return whole
}

// members reads the inside of an object or, if not braced, a whole text, which
// may have been cut from the middle of one.
func (r *reader) members(at location, braced bool, v *verdict) (closed bool) {
	var renamed keySet
	plain := braced && v == nil && r.isPlainPlace(&at)
	for src, quote := r.src, -1; ; {
		if plain {
			r.passPlainMembers()
		}
		i := r.pos
		if i < len(src) && src[i] == ',' {
			i++
		}
		switch {
		case i == len(src) || src[i] == '"':
		case braced:
			i = nextStructure(src, i)
		default:
			if quote < i {
				quote = len(src) - len(fromByte(src[i:], '"'))
			}
			i = startBefore(src[:quote], i)
		}
		if r.pos = i; i == len(src) {
			return false
		}
		switch c := src[i]; {
		case c == '"':
			r.member(&at, v, &renamed)
		case c == '}' && braced:
			r.pos++
			return true
		case c == '\\':
			r.skipEscape()
		case c != '{' && c != '[' || !r.opensJSON():
			r.pos++
		case braced && src[i-1] == '\n' && at.hide == hideNothing:
			return false // the next of several lines, after one that was cut
		default:
			r.value(at.unnamed())
			if !braced && startsWithin(r.found, i, r.pos) && json.Valid(src[i:r.pos]) {
				r.validJSON = append(r.validJSON, edit{start: i, end: r.pos})
			}
		}
	}
}

// member reads a key and its value, or a string that turns out to stand alone.
func (r *reader) member(at *location, v *verdict, renamed *keySet) {
	q := scanString(r.src, r.pos)
	colon := skipSpace(r.src, q.after)
	if colon == len(r.src) || r.src[colon] != ':' || r.followsCode() {
		r.value(at.unnamed())
		return
	}
	if v == nil && r.isPlainKey(at, q) {
		if r.pos, r.lastKey = skipSpace(r.src, colon+1), q; r.pos < len(r.src) && !endsValue(r.src[r.pos]) {
			r.value(*at)
		}
		return
	}
	key, nodes := r.decode(q), len(r.nodes)
	shape, isNamed := at.shape.member(key)
	child := r.underKey(at, shape, key, !isNamed && r.key(q, key, renamed))
	if string(key) == "kty" {
		r.webKey()
	}
	r.pos, r.lastKey = skipSpace(r.src, colon+1), q
	if v != nil {
		v.see(key, r.src[r.pos:])
	}
	switch {
	case r.pos == len(r.src) || endsValue(r.src[r.pos]):
	case shape.is(roleOutputSchema):
		r.adaptSchema()
	case r.demand != nil && r.filtered == 0 && (child.shape.is(roleText) || child.shape.is(roleStructured)):
		r.carrier(child)
	case child.shape.is(roleStructured) && (r.src[r.pos] == '{' || r.src[r.pos] == '['):
		r.structured(child)
	default:
		r.value(child)
	}
	r.nodes = r.nodes[:nodes]
}

// isPlainKey reports whether a key changes nothing for its value, as most do not.
func (r *reader) isPlainKey(at *location, q quoted) bool {
	key := r.src[q.start:q.end]
	if at.shape != nil || at.name != nil || r.paths != nil || r.keys != nil || q.escaped || len(key) >= shortestBase64 || string(key) == "kty" {
		return false
	}
	return r.isClear(q) || !r.scanned && r.secrets.isPlain(key)
}

// isClear reports whether a string is known to hold no needle. Strings come in order.
func (r *reader) isClear(q quoted) bool {
	for len(r.hits) > 0 && r.hits[0].position < q.start {
		r.hits = r.hits[1:]
	}
	return r.scanned && !q.escaped && (len(r.hits) == 0 || r.hits[0].position >= q.end)
}

// keySet holds an object's keys that have the placeholder in them.
type keySet map[string]bool

// key masks secrets in a key, and numbers it if it then equals another.
func (r *reader) key(q quoted, key []byte, renamed *keySet) (hasStem bool) {
	mark := len(r.edits)
	if !r.isClear(q) || mayBeBase64Text(key) {
		hasStem = r.isOneWord(q) || r.text(key, &location{}, r.level)
	}
	if len(r.edits) == mark && (len(key) < len(Placeholder) || !bytes.Contains(key, []byte(Placeholder))) {
		return hasStem
	}
	if *renamed == nil {
		*renamed = keySet{}
	}
	name, suffix := string(apply(key, r.edits[mark:])), ""
	for n := len(*renamed) + 1; (*renamed)[name+suffix]; n++ {
		suffix = "#" + strconv.Itoa(n)
	}
	(*renamed)[name+suffix] = true
	if suffix != "" {
		r.edits = append(r.edits, edit{start: len(key), end: len(key), with: suffix})
	}
	relocate(r.edits[mark:], r.src, q)
	return hasStem
}

func (r *reader) array(at location) {
	open, outer, headings := r.pos, r.arrayStart, len(r.headings)
	if r.arrayStart = open; !r.enter() {
		return
	}
	at.name = at.name.Element()
	filters := r.filtersAt(at)
	r.filtered += len(filters)
	previousEnd, anyKept, index := 0, false, 0
	for ; r.nextElement(); index++ {
		start, mark, nodes := r.pos, len(r.edits), len(r.nodes)
		if index > 0 && !anyKept {
			r.edits[mark-1].end = start // the comma goes with the element removed before
		}
		if r.element(r.underIndex(at, index), filters) {
			anyKept = true
		} else {
			if anyKept {
				start = previousEnd
			}
			r.edits = append(r.edits[:mark], edit{start: start, end: r.pos})
		}
		previousEnd, r.nodes = r.pos, r.nodes[:nodes]
	}
	r.filtered -= len(filters)
	if len(r.headings) > headings || r.columns != nil {
		r.row(open, index, headings)
	}
	r.arrayStart = outer
	r.leave()
}

// nextElement moves to an array's next element, or past its end.
func (r *reader) nextElement() bool {
	for ; r.pos < len(r.src); r.pos++ {
		if c := r.src[r.pos]; c == ']' {
			r.pos++
			return false
		} else if !endsValue(c) {
			return true
		}
	}
	return false
}

// element reads an array's element and reports whether the filters keep it.
func (r *reader) element(at location, filters []*filter) bool {
	if len(filters) == 0 || r.src[r.pos] != '{' {
		r.value(at)
		return len(filters) == 0
	}
	v := verdict{filters: filters, passed: make([]bool, len(filters))}
	return r.object(at, &v) && v.keep()
}

// decode returns what a string stands for, until the next call at this level.
func (r *reader) decode(q quoted) []byte {
	raw := r.src[q.start:q.end]
	if !q.escaped {
		return raw
	}
	buffer := &r.buffers[r.level]
	r.unmasked = nil
	if cap(*buffer) < len(raw) {
		*buffer = make([]byte, 0, len(raw))
	}
	return unescape((*buffer)[:0], raw)
}
