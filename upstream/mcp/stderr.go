package mcp

import "strings"

// stderrText turns a child's stderr into log entries, a line each. The lines of
// a private key are left out: masks know a key as a whole, not line by line.
type stderrText struct{ keyLinesLeft int }

// An RSA key of 8192 bits has about 100 lines.
const maxKeyLines = 128

func (t *stderrText) add(line string) (entry string) {
	line = strings.TrimSpace(line)
	ends := strings.Contains(line, "-----END ")
	switch {
	case t.keyLinesLeft > 0 && ends:
		t.keyLinesLeft = 0
		return ""
	case t.keyLinesLeft > 0:
		t.keyLinesLeft--
		return ""
	case !ends && strings.Contains(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY"):
		t.keyLinesLeft = maxKeyLines
		return "(a private key was left out)"
	}
	return line
}
