package mask

import (
	"iter"
	"slices"
	"unique"

	"github.com/postern-mcp/postern/internal/mask/named"
)

// siblings is what a reader needs for secrets whose name is a JSON value beside them:
//
//	{"name": "DB_PASSWORD", "value": "x"}
//	["--password", "x"]
//	{"columns": ["user", "password"], "rows": [["ann", "x"]]}
//	{"kind": "Secret", "data": {"any": "x"}}
//	{"kty": "EC", "d": "x"}
type siblings struct {
	lastKey     quoted
	objectStart int    // of the innermost open object, or -1
	arrayStart  int    // of the innermost open array, or -1
	late        []edit // in no order, since a value may come before its name
	reread      int    // bytes, to keep the time linear

	headings   []heading // of the open arrays
	columns    []*named.Name
	tableDepth int
}

// heading is a name that may turn out to head a column.
type heading struct {
	position, depth int
	name            *named.Name
}

func (r *reader) isValueOfLastKey(q quoted) bool {
	return r.lastKey.after > 0 && skipSpace(r.src, skipSpace(r.src, r.lastKey.after)+1) == q.start-1
}

// mayName looks for the value of a string that may be a secret's name.
func (r *reader) mayName(q quoted, text []byte) {
	name := r.vocabulary.Lookup(text)
	if !name.Secret() || slices.Contains(text, '=') {
		return
	}
	if r.isValueOfLastKey(q) {
		switch key := r.src[r.lastKey.start:r.lastKey.end]; {
		case r.objectStart < 0:
		case named.IsManifestKind(key, text):
			r.manifest(name.Anything())
		case r.vocabulary.IsNameField(key) && !r.pair(name):
			r.headings = append(r.headings, heading{q.start, r.depth - 1, name})
		}
		return
	}
	if r.objectStart < r.arrayStart {
		r.headings = append(r.headings, heading{q.start, r.depth, name})
	}
	if comma := skipSpace(r.src, q.after); comma < len(r.src) && r.src[comma] == ',' && text[0] == '-' {
		if next := skipSpace(r.src, comma+1); next+1 < len(r.src) && r.src[next+1] != '-' {
			r.maskLater(name.Element(), next)
		}
	}
}

// pair masks the value beside a name, and reports whether the object has one.
func (r *reader) pair(name *named.Name) (found bool) {
	for key, value := range r.children(r.objectStart) {
		if r.vocabulary.IsValueField(key) {
			r.maskLater(name, value)
			found = true
		}
	}
	return found
}

func (r *reader) manifest(name *named.Name) {
	for key, data := range r.children(r.objectStart) {
		if named.IsManifestData(key) && r.src[data] == '{' {
			for _, value := range r.children(data) {
				r.maskLater(name, value)
			}
		}
	}
}

// webKey masks the private members of a JSON Web Key (RFC 7518, section 6).
func (r *reader) webKey() {
	if r.privateKey == (kind{}) || r.objectStart < 0 {
		return
	}
	for key, value := range r.children(r.objectStart) {
		if q := scanString(r.src, value); r.src[value] == '"' && q.end-q.start >= 16 && slices.Contains(privateMembers, string(key)) {
			r.late = append(r.late, redact(q.start, q.end, r.privateKey))
		}
	}
}

var privateMembers = []string{"d", "dp", "dq", "k", "p", "q", "qi"}

// row takes an array that has been read as a row of the last table, or as the
// header of the next. Its headings are those from first on.
func (r *reader) row(open, width, first int) {
	headings := slices.DeleteFunc(r.headings[first:], func(h heading) bool { return h.depth != r.depth })
	r.headings = r.headings[:first]
	before := open - 1
	for before > 0 && isSpace(r.src[before]) {
		before--
	}
	nested := before >= 0 && (r.src[before] == '[' || r.src[before] == ',')
	isRow := nested && width == len(r.columns)
	if !isRow && len(headings) == 0 {
		return
	}
	var starts []int
	for _, start := range r.children(open) {
		starts = append(starts, start)
	}
	switch {
	case len(starts) != width:
	case isRow:
		for i, name := range r.columns {
			if name != nil {
				r.maskLater(name, starts[i])
			}
		}
	case nested && width == 2 && headings[0].position < starts[1]: // ["Authorization", "x"]
		r.maskLater(headings[0].name.Element(), starts[1])
	case before >= 0 && (r.src[before] == ':' || r.src[before] == '['):
		r.columns, r.tableDepth = make([]*named.Name, width), r.depth-1
		for _, h := range headings {
			if after, _ := slices.BinarySearch(starts, h.position); after > 0 {
				r.columns[after-1] = h.name
			}
		}
	}
}

// leave steps out of an object or array, and so out of any table that it holds.
func (r *reader) leave() {
	if r.depth--; r.depth < r.tableDepth {
		r.columns, r.tableDepth = nil, 0
	}
}

// maskLater masks the string or number at a position, if it is a secret under the name.
func (r *reader) maskLater(name *named.Name, start int) {
	k := unique.Make(name.Kind)
	switch c := r.src[start]; {
	case c == '"':
		if q := scanString(r.src, start); r.vocabulary.Holds(name, unescape(nil, r.src[q.start:q.end])) {
			r.late = append(r.late, redact(q.start, q.end, k))
		}
	case '0' <= c && c <= '9' && name.TakesNumbers():
		if end := wordEnd(r.src, start); r.vocabulary.Holds(name, r.src[start:end]) {
			r.late = append(r.late, edit{start, end, quotedPlaceholder, k})
		}
	}
}

// children yields where each value of the object or array at open starts, with its key if it has one.
func (r *reader) children(open int) iter.Seq2[[]byte, int] {
	return func(yield func([]byte, int) bool) {
		var key []byte
		for i, depth := open, 0; i < len(r.src) && r.reread < 16*len(r.src); {
			c, start := r.src[i], i
			switch {
			case c == '"':
				i = scanString(r.src, i).after
			case c == '{' || c == '[' || endsValue(c):
				i++
			default:
				i = wordEnd(r.src, i)
			}
			r.reread += i - start
			switch next := skipSpace(r.src, i); {
			case c == '}' || c == ']':
				if depth--; depth == 0 {
					return
				}
			case depth != 1 || endsValue(c):
				i = next
			case c == '"' && next < len(r.src) && r.src[next] == ':':
				key = r.src[start+1 : max(start+1, i-1)]
			case !yield(key, start):
				return
			}
			if c == '{' || c == '[' {
				depth++
			}
		}
	}
}
