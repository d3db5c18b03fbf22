package mask

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"unique"

	"github.com/postern-mcp/postern/internal/mask/named"
)

const (
	maxDepth      = 1000 // objects and arrays, through all levels of text
	maxLevels     = 8    // JSON in text in JSON in text ...
	maxKeptBuffer = 1 << 20

	quotedPlaceholder = `"` + Placeholder + `"`
)

var errTooDeep = fmt.Errorf("the JSON is nested more than %d deep", maxDepth)

// walk is one pass through one message.
type walk struct {
	*rules
	secrets     *scanner // patterns, exact values and stems
	counts      *Counts
	anyMasks    bool
	filtering   bool
	byNameAlone bool    // a value under a certain name is masked without being judged
	demand      *demand // nil unless required filters must find their path
	filtered    int     // how many filtered arrays are open
	depth       int
	err         error

	edits   []edit  // a stack: those of the innermost text are on top
	allHits []hit   // a stack, in step with edits
	nodes   []*node // a stack that backs each location's nodes
	buffers [maxLevels + 1][]byte
	finder  named.Finder
}

var walks = sync.Pool{New: func() any { return new(walk) }}

func (m *Masker) newWalk(over []byte) *walk {
	w := walks.Get().(*walk)
	w.rules, w.counts, w.anyMasks = m.rules, m.counts, m.anyMasks
	w.secrets, w.err = m.scannerFor(over)
	return w
}

// scannerFor knows the watched secrets that data may hold as well.
func (r *rules) scannerFor(data []byte) (*scanner, error) {
	for _, learned := range r.compiler.learned {
		learned.Watched.notice(data)
	}
	return r.scanner()
}

func (w *walk) release() {
	size := cap(w.edits)*40 + cap(w.allHits)*16
	for _, buffer := range w.buffers {
		size += cap(buffer)
	}
	if size <= maxKeptBuffer {
		*w = walk{edits: w.edits[:0], allHits: w.allHits[:0], nodes: w.nodes[:0], buffers: w.buffers}
		walks.Put(w)
	}
}

func (w *walk) document(json []byte, shape *shape) ([]byte, error) {
	if w.read(json, shape); w.err != nil {
		return nil, w.err
	}
	w.count()
	return apply(json, w.edits), nil
}

// read pushes the edits for a message, in order.
func (w *walk) read(json []byte, shape *shape) {
	r := reader{walk: w, src: json, pos: skipSpace(json, 0), siblings: siblings{objectStart: -1, arrayStart: -1}}
	if r.pos < len(json) {
		r.value(location{shape: shape})
	}
	w.join(0, r.late)
}

func (w *walk) count() {
	if w.counts == nil {
		return
	}
	for _, e := range w.edits {
		if e.kind != (kind{}) {
			if *w.counts == nil {
				*w.counts = Counts{}
			}
			(*w.counts)[e.kind.Value()]++
		}
	}
}

// join adds edits in any order to those from mark on.
func (w *walk) join(mark int, more []edit) {
	if len(more) > 0 {
		w.edits = slices.Insert(w.edits, mark, more...)
		w.edits = w.edits[:mark+len(merge(w.edits[mark:]))]
	}
}

// text pushes the edits for decoded text, in order, and reports whether it has
// the stem of a secret's name. The text is read twice: as it is written, and
// for the JSON in it.
func (w *walk) text(text []byte, at *location, level int) (hasStem bool) {
	if len(text) < shortestBase64 && at.nodes == nil && w.secrets.isPlain(text) {
		return false
	}
	return w.scan(text, at, level)
}

func (w *walk) scan(text []byte, at *location, level int) (hasStem bool) {
	mark, firstHit := len(w.edits), len(w.allHits)
	w.allHits = w.secrets.hits(w.allHits, text)
	hits := w.allHits[firstHit:]
	var matches, values []edit
	if len(hits) > 0 || len(w.secrets.clueless) > 0 {
		matches = w.matches(text, hits)
		values, hasStem = w.namedValues(text, hits, at)
	}
	if w.privateKey != (kind{}) && len(text) > 2*pemWidth {
		if start, end := middleOfKey(text); start < end {
			matches = append(matches, redact(start, end, w.privateKey))
		}
	}
	switch {
	case len(matches) == 0 && mayBeBase64Text(text) && !at.definition && w.base64(text, at, level):
		values = nil
	case bytes.IndexByte(text, '"') < 0 && (len(at.nodes)+len(matches) == 0 || !bytes.HasPrefix(text, []byte("["))):
	case level == maxLevels:
		w.edits, matches, values = append(w.edits, redact(0, len(text), kindTooDeep)), nil, nil
	default:
		matches, values = w.carriedJSON(text, *at, level, hits, matches, values)
	}
	w.allHits = w.allHits[:firstHit]
	if len(matches)+len(values) > 0 {
		w.join(mark, append(values, matches...))
	}
	return hasStem
}

func (w *walk) matches(text []byte, hits []hit) []edit {
	matches := w.secrets.find(text, hits)
	if w.forApprover {
		matches = slices.DeleteFunc(matches, func(e edit) bool { return w.showsAddress(text[e.start:e.end], e.kind) })
	}
	return matches
}

func (w *walk) namedValues(text []byte, hits []hit, at *location) (values []edit, hasStem bool) {
	if at.definition {
		return nil, false
	}
	for _, h := range hits {
		if w.secrets.patterns[h.pattern].isStem {
			if !hasStem {
				w.finder.Reset(w.vocabulary, text)
			}
			w.finder.Stem(h.position)
			hasStem = true
		}
	}
	if hasStem {
		for _, secret := range w.finder.Found {
			values = append(values, redact(secret.Start, secret.End, unique.Make(secret.Kind)))
		}
	}
	return values, hasStem
}
