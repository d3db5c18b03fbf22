package mask

import "bytes"

// These tell JSON from the prose and code around it in a text. None of them
// changes how valid JSON is read.

// opensJSON reports whether the bracket at r.pos looks like the start of JSON
// that could hold a key, unlike that of "[INFO]" or "func() {".
func (r *reader) opensJSON() bool {
	next := skipSpace(r.src, r.pos+1)
	if next == len(r.src) {
		return false
	}
	c := r.src[next]
	return c == '"' || r.src[r.pos] == '[' && (c == '{' || c == '[' || r.pos == 0)
}

// isStray reports whether a string's quotes do not belong together, because the
// second opens a key: 5" disk: {"serial": "x"}.
func (r *reader) isStray(q quoted) bool {
	if q.after == len(r.src) || endsValue(r.src[q.after]) {
		return false
	}
	inside := bytes.TrimRight(r.src[q.start:q.end], " \t")
	return len(inside) > 0 && bytes.IndexByte([]byte("{[,"), inside[len(inside)-1]) >= 0
}

// followsCode reports whether the string at r.pos is no key, though a colon
// comes after it: shown ? "password" : "text", or case "secret": {.
func (r *reader) followsCode() bool {
	i := r.pos - 1
	for i >= 0 && r.src[i] == ' ' {
		i--
	}
	return i >= 0 && (r.src[i] == '?' || r.src[i] == 'e' && bytes.HasSuffix(r.src[:i], []byte("cas")))
}

// skipEscape passes a backslash outside a string, and a quote that it escapes.
func (r *reader) skipEscape() {
	r.pos++
	if r.pos < len(r.src) && (r.src[r.pos] == '"' || r.src[r.pos] == '\\') {
		r.pos++
	}
}

// startBefore returns where JSON may start, from i on, in prose that runs up to
// the next quote: at a list, or at the brace or backslashes before that quote.
func startBefore(prose []byte, i int) int {
	if n := bytes.IndexByte(prose[i:], '['); n >= 0 {
		return i + n
	}
	start := len(prose)
	for start > i && prose[start-1] == '\\' {
		start--
	}
	brace := start
	for brace > i && isSpace(prose[brace-1]) {
		brace--
	}
	if brace > i && prose[brace-1] == '{' {
		return brace - 1
	}
	if (len(prose)-start)%2 == 1 {
		return len(prose) - 1
	}
	return len(prose)
}
