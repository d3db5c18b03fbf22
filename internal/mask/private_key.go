package mask

import "bytes"

// Tools return parts of files: head, tail, a range of lines, grep with context,
// often with a number or a file's name before each line. So a key's lines are
// known by their own look, and by a marker at either end if there is one.

const (
	pemWidth     = 64 // RFC 7468, section 2
	opensshWidth = 70
	longRun      = 40  // characters of base64 that make a line a key's
	maxGap       = 240 // bytes between two such runs
	maxKeyLines  = 110 // enough for RSA with 8192 bits
)

func isBase64(c byte) bool { return sextets[c] >= 0 || c == '=' }

// isKeyLine tells a run of a key from a hash in hex, a path or a long identifier.
func isKeyLine(run []byte) bool {
	var digits, capitals, small bool
	for _, c := range run {
		digits, capitals, small = digits || isDigit(c), capitals || 'A' <= c && c <= 'Z', small || c >= 'a'
	}
	return len(run) >= longRun && digits && capitals && small
}

// nextRun returns the nearest line of a key from i on, to the right if step is
// 1 and to the left if it is -1, within so many line breaks and before any marker.
func nextRun(text []byte, i, step, breaks int) (start, end int) {
	for from := i; 0 <= i && i < len(text) && (i-from)*step < maxGap; i += step {
		switch c := text[i]; {
		case c == '\n':
			if breaks--; breaks < 0 {
				return 0, 0
			}
		case c == '-' && (bytes.HasPrefix(text[i:], []byte("-----BEGIN ")) || bytes.HasPrefix(text[i:], []byte("-----END "))):
			return 0, 0
		case isBase64(c):
			first := i
			for 0 <= i+step && i+step < len(text) && isBase64(text[i+step]) {
				i += step
			}
			if start, end = min(first, i), max(first, i)+1; isKeyLine(text[start:end]) {
				return start, end
			}
		}
	}
	return 0, 0
}

// lastRun follows a key's lines from i, and returns the farthest, and how many there are.
func lastRun(text []byte, i, step, breaks int) (start, end, lines int) {
	for ; ; breaks, lines = 1, lines+1 {
		s, e := nextRun(text, i, step, breaks)
		if s == e {
			return start, end, lines
		}
		if start, end, i = s, e, e; step < 0 {
			i = s - 1
		}
	}
}

// keyAround widens the match of a BEGIN or END marker to the lines of its key.
// A marker alone, as in the code of a parser, is no secret.
func keyAround(text []byte, start, end int) (int, int) {
	if bytes.Contains(text[start:end], []byte("END")) {
		first, _, lines := lastRun(text, start-1, -1, 3) // past a short line and PGP's checksum
		if lines == 0 {
			first = partialLineBefore(text, start)
		} else {
			first = min(first, partialLineBefore(text, first))
		}
		if first == start {
			return 0, 0
		}
		if first > 0 && text[first-1] == '\\' && text[first] == 'n' {
			first++
		}
		return first, end
	}
	_, last, lines := lastRun(text, end, 1, 5) // past the headers of an encrypted key
	if lines == 0 {
		return 0, 0
	}
	return start, partialLineAfter(text, last)
}

// partialLineBefore returns where the line before the one at i starts, if it has only base64, and else i.
func partialLineBefore(text []byte, i int) int {
	end := len(bytes.TrimRight(text[max(0, i-2):i], "\r\n")) + max(0, i-2)
	start := end
	for start > 0 && isBase64(text[start-1]) {
		start--
	}
	if end == i || end-start < 4 || start > 0 && text[start-1] != '\n' || start > 0 && text[end-1] != '=' && end-start < 16 {
		return i
	}
	return start
}

// partialLineAfter returns where the line after i ends, if it has only base64, and else i.
func partialLineAfter(text []byte, i int) int {
	start := skipSpace(text, i)
	end := start
	for end < len(text) && isBase64(text[end]) {
		end++
	}
	if end == start || end < len(text) && text[end] != '\n' && text[end] != '\r' {
		return i
	}
	return end
}

// middleOfKey returns the lines of a text that starts in the middle of a PEM
// file. Unless a marker says that it is a certificate, it may be a private key.
func middleOfKey(text []byte) (start, end int) {
	head := text[:min(len(text), 2*maxGap)]
	for i, line := 0, 0; line < 4; i, line = i+1, line+1 {
		n := bytes.IndexByte(head[i:], '\n')
		if n < 0 {
			return 0, 0
		}
		if i += n; n < pemWidth {
			continue
		}
		end = len(bytes.TrimSuffix(text[:i], []byte("\r")))
		for start = end; start > 0 && isBase64(text[start-1]); {
			start--
		}
		if start < end && text[start] == '+' && (end-start)%2 == 1 { // a line that a diff adds
			start++
		}
		if width := end - start; (width == pemWidth || width == opensshWidth) && isKeyLine(text[start:end]) {
			_, last, lines := lastRun(text, end, 1, 1)
			if lines == 0 || lines > maxKeyLines || bytes.Contains(text[:start], []byte("-----BEGIN ")) ||
				bytes.Contains(text[last:min(len(text), last+maxGap)], []byte("-----END ")) || mayBeText(text[start:end]) {
				return 0, 0
			}
			return partialLineBefore(text, start), partialLineAfter(text, last)
		}
	}
	return 0, 0
}

// mayBeText reports whether a full line of base64 holds text all through, which a key's does not.
func mayBeText(line []byte) bool {
	for ; len(line) >= 16; line = line[16:] {
		if !mayBeBase64Text(line) {
			return false
		}
	}
	return true
}
