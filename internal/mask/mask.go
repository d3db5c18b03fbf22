// Package mask carries out the mask and filter effects of a policy on raw JSON.
//
// A [Compiler] turns a decision's masks and filters into a [Masker], which
// changes only the bytes that must change. Its input is valid JSON without
// repeated keys. JSON carried inside strings is read leniently.
//
// Each text is scanned once for the needles of all patterns (scanner.go), and a
// regular expression runs only where its needle is. The same pass finds the
// stems of secrets' names, for package named. A reader then follows the JSON in
// the text, for keys, paths and the strings inside it.
package mask

import (
	"fmt"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
)

// Placeholder stands where a value was masked.
const Placeholder = wire.Placeholder

// Masker applies one set of masks and filters. It is safe for concurrent use.
// When nothing matches, its methods return the slice that they were given.
type Masker struct {
	*rules
	counts   *Counts
	anyMasks bool
}

// Counts is how many values of each kind were masked.
type Counts = map[string]int

// Counting returns a Masker that adds what it masks to counts, which may point
// to a nil map. That Masker is for one goroutine.
func (m *Masker) Counting(counts *Counts) *Masker { return &Masker{m.rules, counts, m.anyMasks} }

// ForAnyMasks returns a Masker that lists output schemas which fit whatever is masked
// later. It is for a policy whose masks depend on the tool, its arguments or its result.
func (m *Masker) ForAnyMasks() *Masker { return &Masker{m.rules, m.counts, true} }

// MissingPathError says that a result lacks the path of a required filter.
type MissingPathError struct {
	Path []string
}

func (e *MissingPathError) Error() string {
	return fmt.Sprintf("the result has no list at %q, which a required filter must check", strings.Join(e.Path, "."))
}

// Result masks and filters the result of a request for method.
func (m *Masker) Result(method string, result []byte) ([]byte, error) {
	shape, known := resultShapes[method]
	if !known {
		shape = otherResult
	}
	w := m.newWalk(result)
	defer w.release()
	w.filtering = true
	if len(m.required) > 0 && shape.role == roleAnswer && bearsData(result) {
		w.demand = &demand{}
	}
	masked, err := w.document(result, shape)
	if err == nil && w.demand != nil {
		err = w.demand.check(m.required)
	}
	if err != nil {
		return nil, err
	}
	return masked, nil
}

// Params masks and filters the params of a notification or question from an upstream.
func (m *Masker) Params(method string, params []byte) ([]byte, error) {
	shape, known := paramsShapes[method]
	if !known {
		shape = otherParams
	}
	return m.message(params, shape)
}

// Error masks and filters a JSON-RPC error object.
func (m *Masker) Error(errorObject []byte) ([]byte, error) {
	return m.message(errorObject, errorShape)
}

func (m *Masker) message(json []byte, shape *shape) ([]byte, error) {
	w := m.newWalk(json)
	defer w.release()
	w.filtering = true
	return w.document(json, shape)
}

// Value masks free-form JSON that is only shown or recorded, such as arguments.
// It applies no filters, and masks whatever stands under a name such as "password".
func (m *Masker) Value(json []byte) ([]byte, error) {
	w := m.newWalk(json)
	defer w.release()
	w.byNameAlone = true
	return w.document(json, nil)
}

// Text masks a plain string, and any JSON in it. It applies no filters.
func (m *Masker) Text(text string) string {
	src := []byte(text)
	w := m.newWalk(src)
	defer w.release()
	if w.text(src, &location{}, 0); w.err != nil {
		return Placeholder
	}
	w.count()
	if len(w.edits) == 0 {
		return text
	}
	return string(apply(src, w.edits))
}
