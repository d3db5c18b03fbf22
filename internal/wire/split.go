package wire

import "bytes"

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
func Elements(valid []byte) [][]byte {
	if len(valid) == 0 || valid[0] != '[' {
		return nil
	}
	var elements [][]byte
	for i := skipSeparators(valid, 1); valid[i] != ']'; {
		end := valueEnd(valid, i)
		elements = append(elements, valid[i:end:end])
		i = skipSeparators(valid, end)
	}
	return elements
}

func valueEnd(data []byte, start int) int {
	switch data[start] {
	case '"':
		return stringEnd(data, start)
	case '{', '[':
	default:
		return scalarEnd(data, start)
	}
	for i, depth := start, 0; ; i++ {
		switch data[i] {
		case '"':
			i = stringEnd(data, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}

func stringEnd(data []byte, start int) int {
	for i := start + 1; ; i++ {
		i += bytes.IndexByte(data[i:], '"')
		backslashes := 0
		for data[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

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
