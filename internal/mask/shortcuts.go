package mask

import (
	"bytes"

	"github.com/postern-mcp/postern/internal/jsonscan"
)

// These pass quickly over what the rest of the reader would leave as it is. Most of a large result is such.

// structured reads the object or array under structuredContent, in the message itself.
func (r *reader) structured(at location) {
	start, end := r.pos, jsonscan.ContainerEnd(r.src, r.pos)
	switch {
	case r.takesLongWay || r.scanned || len(r.secrets.clueless) > 0:
		r.value(at)
	// MCP asks apps to repeat it in a text block. If that has gone unmasked, so do the same bytes here.
	case r.paths == nil && r.src[start] == '{' && bytes.Equal(r.src[start:end], r.unmasked):
		r.pos = end
	default:
		first := len(r.allHits)
		r.secrets.eachHit(r.src[start:end], func(pattern, position int) bool {
			r.allHits = append(r.allHits, hit{start + position, int32(pattern)})
			return true
		})
		r.scanned, r.hits = true, r.allHits[first:]
		r.value(at)
		r.scanned, r.hits, r.allHits = false, nil, r.allHits[:first]
	}
}

// isPlainPlace reports whether only their own text can get the members of an object masked.
func (r *reader) isPlainPlace(at *location) bool {
	return r.scanned && !r.takesLongWay && r.paths == nil && r.keys == nil &&
		at.name == nil && at.hide == hideNothing && (at.shape == nil || at.shape.is(roleStructured))
}

// passPlainMembers moves past members that have no needle, no escape, and nothing to look inside.
// It stops before any other, and at anything that is not written as JSON has it.
func (r *reader) passPlainMembers() {
	r.isClear(quoted{start: r.pos}) // drops the hits that are behind
	src := r.src
	if len(r.hits) > 0 {
		src = src[:r.hits[0].position]
	}
	for i := r.pos; i < len(src); r.pos = i {
		if src[i] == ',' {
			i++
		} else if src[i-1] != '{' {
			return
		}
		if i = skipSpace(src, i); i == len(src) || src[i] != '"' {
			return
		}
		key := quoted{start: i + 1, end: nextInString(src, i+1)}
		if key.after = key.end + 1; key.after >= len(src) || src[key.end] != '"' || src[key.after] != ':' {
			return
		}
		if name := src[key.start:key.end]; string(name) == "kty" || mayBeBase64Text(name) || len(name) >= len(Placeholder) && bytes.IndexByte(name, '[') >= 0 {
			return
		}
		if i = plainValueEnd(src, skipSpace(src, key.after+1)); i >= len(src) || !endsValue(src[i]) {
			return
		}
		r.lastKey = key
	}
}

// plainValueEnd returns the end of a word, or of a string that hides nothing, or else the length of src.
func plainValueEnd(src []byte, start int) int {
	if start == len(src) {
		return start
	}
	switch c := src[start]; {
	case c == '"':
		end := nextInString(src, start+1)
		if end < len(src) && src[end] == '"' && src[start+1] != '[' && !mayBeBase64Text(src[start+1:end]) {
			return end + 1
		}
	case c == '-' || isAlphanumeric(c):
		return wordEnd(src, start)
	}
	return len(src)
}
