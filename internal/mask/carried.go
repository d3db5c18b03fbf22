package mask

import (
	"cmp"
	"slices"
)

// carriedJSON pushes the edits for the JSON in a text. It returns those of the
// text as written that still count: valid JSON must stay valid.
func (w *walk) carriedJSON(text []byte, at location, level int, hits []hit, matches, values []edit) (_, _ []edit) {
	mark := len(w.edits)
	at.shape, at.name = nil, nil
	r := reader{
		walk: w, src: text, level: level + 1, scanned: len(w.secrets.clueless) == 0, hits: hits,
		found: merge(slices.Concat(matches, values)), siblings: siblings{objectStart: -1, arrayStart: -1},
	}
	r.members(at, false, nil)
	if w.join(mark, r.late); len(r.validJSON) == 0 {
		return matches, values
	}
	values = slices.DeleteFunc(values, func(e edit) bool {
		inside := covering(r.validJSON, e.start) != nil
		if inside && text[e.start-1] == '"' && e.end < len(text) && text[e.end] == '"' {
			matches = append(matches, e) // its name may stand outside: tokens = ["a", "b"]
		}
		return inside
	})

	// In JSON, a match ends with its string. One that ran on over escapes and
	// quotes gives way to the one found in the decoded string.
	var kept, crossing []edit
	for _, e := range matches {
		if covering(r.validJSON, e.start) == nil {
			kept = append(kept, e)
		} else if covering(w.edits[mark:], e.start) == nil || e.kind == w.privateKey {
			crossing = append(crossing, e)
		}
	}
	crossing = merge(crossing)
	for _, part := range r.validJSON {
		kept, crossing = fitToJSON(kept, text, part, crossing)
	}
	return kept, values
}

// startsWithin reports whether one of the edits, which are in order, starts from start up to end.
func startsWithin(edits []edit, start, end int) bool {
	i, _ := slices.BinarySearchFunc(edits, start, func(e edit, start int) int { return cmp.Compare(e.start, start) })
	return i < len(edits) && edits[i].start < end
}

// fitToJSON masks those parts of strings, and those numbers, that matches in a
// part of valid JSON cover. It returns the matches that start later.
func fitToJSON(edits []edit, text []byte, part edit, matches []edit) (_, later []edit) {
	for i := part.start; i < part.end && len(matches) > 0; {
		c, start := text[i], i
		switch {
		case c == '{' || c == '[' || endsValue(c):
			i++
		case c == '"':
			q := scanString(text, i)
			edits, i = fitToString(edits, text, q, matches), q.after
		default:
			if i = wordEnd(text, i); matches[0].start < i {
				edits = append(edits, edit{start, i, quotedPlaceholder, matches[0].kind})
			}
		}
		for len(matches) > 0 && matches[0].end <= i {
			matches = matches[1:]
		}
	}
	if len(matches) > 0 && matches[0].start < part.end { // it runs on into the text after the JSON
		edits, matches = append(edits, redact(part.end, matches[0].end, kind{})), matches[1:]
	}
	return edits, matches
}

func fitToString(edits []edit, text []byte, q quoted, matches []edit) []edit {
	rest := q
	for _, e := range matches {
		if e.start >= q.end {
			break
		}
		start, end := max(e.start, q.start), min(e.end, q.end)
		if q.escaped && (start > q.start || end < q.end) {
			if e.kind != kindPattern {
				continue // a shipped pattern needs nothing from outside the string, and has seen it decoded
			}
			start, end = wholeEscapes(text, rest, max(start, rest.start), end)
			rest.start = max(rest.start, end)
		}
		if start < end {
			edits = append(edits, redact(start, end, e.kind))
		}
	}
	return edits
}

// wholeEscapes widens a part of a string so that it cuts no escape in two.
func wholeEscapes(text []byte, q quoted, start, end int) (int, int) {
	for i := nextInString(text, q.start); i < end && i < q.end; {
		_, size := readEscape(text[i:q.end])
		if i < start && start < i+size {
			start = i
		}
		end = max(end, i+size)
		i = nextInString(text, i+size)
	}
	return start, end
}
