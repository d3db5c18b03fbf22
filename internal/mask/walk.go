package mask

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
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
	*Masker
	filtering bool
	demand    *demand // nil unless required filters must find their path
	filtered  int     // how many filtered arrays are open
	depth     int
	err       error

	edits   []edit  // a stack: those of the innermost text are on top
	nodes   []*node // a stack that backs each place's nodes
	buffers [maxLevels + 1][]byte
}

var walks = sync.Pool{New: func() any { return new(walk) }}

func (m *Masker) newWalk() *walk {
	w := walks.Get().(*walk)
	w.Masker = m
	return w
}

func (w *walk) release() {
	size := cap(w.edits) * 32
	for _, buffer := range w.buffers {
		size += cap(buffer)
	}
	if size <= maxKeptBuffer {
		*w = walk{edits: w.edits[:0], nodes: w.nodes[:0], buffers: w.buffers}
		walks.Put(w)
	}
}

func (w *walk) document(json []byte, shape *shape) ([]byte, error) {
	r := reader{walk: w, src: json, pos: skipSpace(json, 0)}
	if r.pos < len(json) {
		r.value(place{shape: shape})
	}
	if w.err != nil {
		return nil, w.err
	}
	return apply(json, w.edits), nil
}

// text pushes the edits for decoded text, in order. The text is read twice: as
// it stands, by the patterns, and for the JSON in it. A text known to be clear
// is spared the first.
func (w *walk) text(text []byte, at place, level int, isClear bool) {
	mark := len(w.edits)
	if !isClear {
		w.edits, isClear = w.secrets.find(w.edits, text)
	}
	inner := len(w.edits)
	if bytes.IndexByte(text, '"') >= 0 || len(at.nodes) > 0 && bytes.HasPrefix(text, []byte("[")) {
		if level == maxLevels {
			w.edits = append(w.edits[:mark], edit{0, len(text), Placeholder})
			return
		}
		at.shape = nil
		r := reader{walk: w, src: text, level: level + 1, isClear: isClear, notesJSON: inner > mark}
		r.members(at, false, nil)

		// In JSON, a match ends with its string. One that ran on over escapes
		// and quotes gives way to the one found in the decoded string.
		carried := w.edits[inner:]
		kept := slices.DeleteFunc(w.edits[mark:inner], func(e edit) bool {
			return covers(r.validJSON, e.start) && covers(carried, e.start)
		})
		w.edits = append(w.edits[:mark+len(kept)], carried...)
	}
	if inner > mark {
		w.edits = w.edits[:mark+len(merge(w.edits[mark:]))]
	}
}
