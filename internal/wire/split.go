package wire

import (
	"iter"
	"slices"

	"github.com/postern-mcp/postern/internal/jsonscan"
)

// The functions here find where values end in JSON that is known to be valid.
// They decode nothing, which makes them several times cheaper than a decoder.

// ParseObject splits a JSON object into its members. It reports false for any other value.
func ParseObject(valid []byte) (Object, bool) {
	if !IsObject(valid) {
		return nil, false
	}
	object := make(Object, 0, 6)
	for i := skipSeparators(valid, 1); valid[i] != '}'; {
		nameEnd := stringEnd(valid, i)
		start := skipSeparators(valid, nameEnd)
		end := valueEnd(valid, start)
		object = append(object, Member{name: unquote(valid[i:nameEnd]), Value: valid[start:end:end]})
		i = skipSeparators(valid, end)
	}
	return object, true
}

// Elements splits a JSON array. Any other value has no elements.
func Elements(valid []byte) [][]byte { return slices.Collect(EachElement(valid)) }

// EachElement is [Elements] without the slice.
func EachElement(valid []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(valid) == 0 || valid[0] != '[' {
			return
		}
		for i := skipSeparators(valid, 1); valid[i] != ']'; {
			end := valueEnd(valid, i)
			if !yield(valid[i:end:end]) {
				return
			}
			i = skipSeparators(valid, end)
		}
	}
}

func valueEnd(data []byte, start int) int {
	switch data[start] {
	case '"':
		return stringEnd(data, start)
	case '{', '[':
		return jsonscan.ContainerEnd(data, start)
	}
	return scalarEnd(data, start)
}

func stringEnd(data []byte, start int) int { return jsonscan.ClosingQuote(data, start+1) + 1 }

func scalarEnd(data []byte, i int) int {
	for i < len(data) && !isSeparator(data[i]) && data[i] != '}' && data[i] != ']' {
		i++
	}
	return i
}

func skipSeparators(data []byte, i int) int {
	for isSeparator(data[i]) {
		i++
	}
	return i
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }
