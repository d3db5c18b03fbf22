package mask

import (
	"cmp"
	"slices"
	"unique"
)

// kind says what was masked, for the audit log. The zero kind is that of an edit that masks nothing.
type kind = unique.Handle[string]

// edit replaces the bytes from start up to end.
type edit struct {
	start, end int
	with       string
	kind       kind
}

func redact(start, end int, k kind) edit { return edit{start, end, Placeholder, k} }

// apply returns src with the edits, which are in order and do not overlap.
func apply(src []byte, edits []edit) []byte {
	if len(edits) == 0 {
		return src
	}
	size := len(src)
	for _, e := range edits {
		size += len(e.with) - (e.end - e.start)
	}
	out, done := make([]byte, 0, size), 0
	for _, e := range edits {
		out = append(append(out, src[done:e.start]...), e.with...)
		done = e.end
	}
	return append(out, src[done:]...)
}

// merge sorts edits in place and joins those that overlap. Of two that start
// together, the later in the slice gives the replacement.
func merge(edits []edit) []edit {
	if len(edits) < 2 {
		return edits
	}
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	merged := edits[:1]
	for _, e := range edits[1:] {
		if last := &merged[len(merged)-1]; e.start < last.end {
			last.end = max(last.end, e.end)
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

// covering returns the one of the edits, which are in order, that replaces a position, or nil.
func covering(edits []edit, position int) *edit {
	i, _ := slices.BinarySearchFunc(edits, position+1, func(e edit, end int) int { return cmp.Compare(e.end, end) })
	if i < len(edits) && edits[i].start <= position {
		return &edits[i]
	}
	return nil
}
