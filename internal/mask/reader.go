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
	level   int  // how many strings src is inside
	isClear bool // no pattern can match in src as it is written

	notesJSON bool
	validJSON []edit // if notesJSON, the parts of the text that are valid JSON and have edits
}

func (r *reader) value(at place) {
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
	r.edits = append(r.edits, edit{r.pos, len(r.src), Placeholder})
	r.pos = len(r.src)
	return false
}

// object reads an object and reports whether it was whole.
func (r *reader) object(at place, v *verdict) (whole bool) {
	at.shape = at.shape.variant(r.src[r.pos:])
	if !r.enter() {
		return false
	}
	whole = r.members(at, true, v)
	r.depth--
	return whole
}

var startsSomething = [256]bool{'"': true, '{': true, '[': true, '}': true, '\\': true}

// members reads the inside of an object or, if not braced, a whole text, which
// may have been cut from the middle of one.
func (r *reader) members(at place, braced bool, v *verdict) (closed bool) {
	var renamed keySet
	for src := r.src; ; {
		i := r.pos
		for i < len(src) && !startsSomething[src[i]] {
			i++
		}
		if r.pos = i; i == len(src) {
			return false
		}
		switch c := src[i]; {
		case c == '"':
			r.member(at, v, &renamed)
		case c == '}' && braced:
			r.pos++
			return true
		case c == '\\':
			r.skipEscape()
		case c == '}' || !r.opensJSON():
			r.pos++
		case braced && src[i-1] == '\n' && at.hide == hideNothing:
			return false // the next of several lines, after one that was cut
		default:
			mark := len(r.edits)
			r.value(at)
			if !braced && r.notesJSON && len(r.edits) > mark && json.Valid(src[i:r.pos]) {
				r.validJSON = append(r.validJSON, edit{start: i, end: r.pos})
			}
		}
	}
}

// member reads a key and its value, or a string that turns out to stand alone.
func (r *reader) member(at place, v *verdict, renamed *keySet) {
	q := scanString(r.src, r.pos)
	colon := skipSpace(r.src, q.after)
	if colon == len(r.src) || r.src[colon] != ':' || r.followsCode() {
		r.value(at)
		return
	}
	key, nodes := r.decode(q), len(r.nodes)
	child := r.underKey(at, key)
	r.pos = skipSpace(r.src, colon+1)
	if v != nil {
		v.see(key, r.src[r.pos:])
	}
	if !at.shape.names(key) {
		r.key(q, key, renamed)
	}
	switch {
	case r.pos == len(r.src) || endsValue(r.src[r.pos]):
	case r.demand != nil && r.filtered == 0 && (child.shape.is(roleText) || child.shape.is(roleStructured)):
		r.carrier(child)
	default:
		r.value(child)
	}
	r.nodes = r.nodes[:nodes]
}

// keySet holds an object's keys that have the placeholder in them.
type keySet map[string]bool

// key masks secrets in a key, and numbers it if it then equals another.
func (r *reader) key(q quoted, key []byte, renamed *keySet) {
	mark := len(r.edits)
	if q.escaped || !r.isClear {
		r.text(key, place{}, r.level, false)
	}
	if len(r.edits) == mark && (len(key) < len(Placeholder) || !bytes.Contains(key, []byte(Placeholder))) {
		return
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
		r.edits = append(r.edits, edit{len(key), len(key), suffix})
	}
	relocate(r.edits[mark:], r.src, q)
}

func (r *reader) array(at place) {
	if !r.enter() {
		return
	}
	filters := r.filtersAt(at)
	r.filtered += len(filters)
	previousEnd, anyKept := 0, false
	for index := 0; r.nextElement(); index++ {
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
			r.edits = append(r.edits[:mark], edit{start, r.pos, ""})
		}
		previousEnd, r.nodes = r.pos, r.nodes[:nodes]
	}
	r.filtered -= len(filters)
	r.depth--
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
func (r *reader) element(at place, filters []*filter) bool {
	if len(filters) == 0 || r.src[r.pos] != '{' {
		r.value(at)
		return len(filters) == 0
	}
	v := verdict{filters: filters, passed: make([]bool, len(filters))}
	return r.object(at, &v) && v.keep()
}

func (r *reader) str(q quoted, at place) {
	r.pos = q.after
	switch raw := r.src[q.start:q.end]; {
	case len(raw) == 0, at.shape.is(roleOpaque), at.shape.is(roleIcon) && bytes.HasPrefix(raw, []byte("data:")):
	case at.hide != hideNothing:
		if string(raw) != Placeholder {
			r.edits = append(r.edits, edit{q.start, q.end, Placeholder})
		}
	case r.isClear && !q.escaped && raw[0] != '[':
	default:
		mark := len(r.edits)
		r.text(r.decode(q), at, r.level, r.isClear && !q.escaped)
		relocate(r.edits[mark:], r.src, q)
	}
}

func (r *reader) word(at place) {
	start := r.pos
	if r.src[start] == '\\' {
		r.skipEscape()
		return
	}
	r.pos = wordEnd(r.src, start)
	if string(r.src[start:r.pos]) == "null" {
		r.filtersAt(at) // many apps write an empty list so
	} else if at.hide == hideLeaves && !at.shape.is(roleOpaque) {
		r.edits = append(r.edits, edit{start, r.pos, quotedPlaceholder})
	}
}

// decode returns what a string stands for, until the next call at this level.
func (r *reader) decode(q quoted) []byte {
	raw := r.src[q.start:q.end]
	if !q.escaped {
		return raw
	}
	buffer := &r.buffers[r.level]
	if cap(*buffer) < len(raw) {
		*buffer = make([]byte, 0, len(raw))
	}
	return unescape((*buffer)[:0], raw)
}
