package stdio

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

const maxStderrBytes = 64 << 10 // in one line

func (c Command) logStderr(stderr io.ReadCloser) {
	defer stderr.Close()
	lines := bufio.NewReaderSize(stderr, maxStderrBytes)
	var text stderrText
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			// A secret that was cut in two could not be masked.
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			line = []byte("(a line of over 64 KiB was left out)")
		}
		if entry := text.add(string(line)); entry != "" && c.Chatter.Allow(len(entry)) {
			c.Log.Info("upstream stderr", "text", c.Mask(entry))
		}
		if err != nil {
			return
		}
	}
}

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
