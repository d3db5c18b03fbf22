package audit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// recovered is the event for the part of a line that a crash left behind.
type recovered struct {
	Bytes int    `json:"dropped_bytes"`
	Text  string `json:"dropped_text"`
}

// resume finds the chain's head, and mends a last line that a crash tore.
func (l *Log) resume() error {
	if err := l.openCurrent(); err != nil {
		return err
	}
	content, err := os.ReadFile(l.file.Name())
	if err != nil {
		return err
	}
	whole, torn := splitTorn(content)
	if _, err := parseHeader(torn); err == nil {
		// Only the newline is missing.
		if _, err := l.file.WriteString("\n"); err != nil {
			return err
		}
		content = append(content, '\n')
		whole, torn = content, nil
	}
	l.size, l.torn = int64(len(whole)), len(torn)
	if len(whole) > 0 {
		err = l.resumeAfter(l.file.Name(), whole)
	} else {
		err = l.resumeAfterRotated()
	}
	if err != nil || len(torn) == 0 {
		return err
	}
	l.log.Warn("the audit log ended in half a line, as after a crash; it is replaced by a recovered event", "bytes", len(torn))
	text, _ := cutText(string(torn), maxText)
	return l.Append("recovered", recovered{len(torn), text})
}

func (l *Log) resumeAfterRotated() error {
	rotated, err := rotatedFiles(l.dir)
	if err != nil || len(rotated) == 0 {
		return err
	}
	path := rotated[len(rotated)-1]
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	err = l.resumeAfter(path, content)
	l.firstSeq = l.seq + 1
	return err
}

func (l *Log) resumeAfter(path string, lines []byte) error {
	first, _, _ := bytes.Cut(lines, []byte("\n"))
	last := lastLine(lines)
	h, err := parseHeader(last)
	if err != nil {
		return fmt.Errorf("the last line of %s %w; run `postern audit verify`, then restore the file, or move %s away to start a new log",
			path, err, filepath.Dir(path))
	}
	l.seq, l.head, l.firstSeq = h.Seq, sha256.Sum256(last), h.Seq
	if h, err := parseHeader(first); err == nil {
		l.firstSeq, l.firstTime = h.Seq, h.Time
	}
	return nil
}

// splitTorn splits content after its last newline.
func splitTorn(content []byte) (whole, torn []byte) {
	end := bytes.LastIndexByte(content, '\n') + 1
	return content[:end], content[end:]
}
