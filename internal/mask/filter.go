package mask

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/policy"
)

// filter keeps the elements of an array whose field has one of some values.
type filter struct {
	path     []string
	field    string
	strings  map[string]bool // decoded
	words    map[string]bool // numbers, booleans and null, as written
	required bool
}

func newFilter(spec policy.Filter) (*filter, error) {
	if len(spec.Path) == 0 {
		return nil, errors.New("a filter has an empty path; name the key that holds the list")
	}
	f := &filter{spec.Path, spec.Field, map[string]bool{}, map[string]bool{}, spec.Required}
	for _, keep := range spec.Keep {
		switch value := scalar(bytes.TrimSpace(keep)); {
		case value == nil:
			return nil, fmt.Errorf("the filter for %q may keep only strings, numbers, booleans and null",
				strings.Join(spec.Path, "."))
		case value[0] == '"':
			f.strings[decoded(value)] = true
		default:
			f.words[string(value)] = true
		}
	}
	return f, nil
}

func decoded(str []byte) string {
	q := scanString(str, 0)
	return string(unescape(nil, str[q.start:q.end]))
}

func (f *filter) keeps(value []byte) bool {
	if len(value) > 0 && value[0] == '"' {
		return f.strings[decoded(value)]
	}
	return f.words[string(value)]
}

// filtersAt returns the filters whose path ends at a location, and notes them as found.
func (w *walk) filtersAt(at location) (filters []*filter) {
	if !w.filtering {
		return nil
	}
	for _, n := range at.nodes {
		filters = append(filters, n.filters...)
	}
	w.demand.note(filters)
	return filters
}

// verdict decides on one element, member by member.
type verdict struct {
	filters []*filter
	passed  []bool
	failed  bool
}

// see takes a member's key, and src from its value on. Where a key is repeated,
// readers disagree on which value counts, so all must pass.
func (v *verdict) see(key, src []byte) {
	for i, f := range v.filters {
		if f.field == string(key) {
			v.passed[i] = f.keeps(scalar(src))
			v.failed = v.failed || !v.passed[i]
		}
	}
}

func (v *verdict) keep() bool {
	return !v.failed && !slices.Contains(v.passed, false)
}

// demand follows the required filters through one result. A result often
// carries its data twice, as text and as structuredContent, so finding the path
// in one of them says nothing of the other.
type demand struct {
	found     []*filter
	sightings int
	unchecked bool // structuredContent has none of the paths
}

func (d *demand) note(filters []*filter) {
	for _, f := range filters {
		if d != nil && f.required {
			d.sightings++
			if !slices.Contains(d.found, f) {
				d.found = append(d.found, f)
			}
		}
	}
}

func (d *demand) check(required []*filter) error {
	for _, f := range required {
		if d.unchecked || !slices.Contains(d.found, f) {
			return &MissingPathError{Path: f.path}
		}
	}
	return nil
}

// carrier reads a text block or structuredContent under a required filter.
// Text without the path may be the same rows in prose, so it is withheld.
func (r *reader) carrier(at location) {
	start, mark, sightings := r.pos, len(r.edits), r.demand.sightings
	r.value(at)
	switch value := r.src[start:r.pos]; {
	case r.demand.sightings > sightings, string(value) == `""`, string(value) == "null":
	case at.shape.role == roleText:
		r.edits = append(r.edits[:mark], edit{start, r.pos, quotedPlaceholder, kindUnfiltered})
	default:
		r.demand.unchecked = true
	}
}

// bearsData is false for a result that reports a failure or only asks a
// question. Those are filtered too, but cannot be expected to have the path.
func bearsData(result []byte) bool {
	if string(field(result, "isError")) == "true" {
		return false
	}
	return string(field(result, "resultType")) != `"input_required"`
}
