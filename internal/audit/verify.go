package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// Summary describes a log whose chain is whole.
type Summary struct {
	Records    uint64
	Files      int
	Head       string // the hash of the last line
	HeadSeq    uint64 // the record that has the head asked for, if one was
	Unfinished int    // bytes after the last whole line, from a write in progress or a crash
}

// BreakError names the first line at which the chain is broken.
type BreakError struct {
	Path    string
	Line    int
	Problem string
}

func (e *BreakError) Error() string {
	return fmt.Sprintf("%s line %d: %s", e.Path, e.Line, e.Problem)
}

// Verify checks the chain of the log in dir. If head is not empty, some line must
// have that hash, which shows that nothing up to it was cut off or rewritten.
func Verify(dir, head string) (Summary, error) {
	v := &verifier{}
	if head != "" {
		wanted, err := hex.DecodeString(strings.TrimSpace(head))
		if err != nil || len(wanted) != sha256.Size {
			return Summary{}, errors.New(`a head is 64 hexadecimal digits; copy it from an "audit head" line of the service log`)
		}
		v.wanted = (*hash)(wanted)
	}
	files, err := takeSnapshot(dir)
	if err != nil {
		return Summary{}, err
	}
	defer files.current.Close()

	err = v.readAll(files)
	switch {
	case v.broken != nil:
		return Summary{}, v.broken
	case err != nil:
		return Summary{}, err
	case v.wanted != nil && v.HeadSeq == 0:
		return Summary{}, fmt.Errorf("none of the %d records has the head %s: the log's end was cut off or rewritten, or the head is of another log",
			v.Records, v.wanted)
	}
	v.Files, v.Head = len(files.rotated)+1, v.head.String()
	return v.Summary, nil
}

type position struct {
	path string
	line int
}

type verifier struct {
	Summary
	wanted   *hash
	head     hash
	at, last position

	broken *BreakError
	// refine sees the lines after a break, which can tell what kind it is. It
	// returns whether it wants another.
	refine func(h header) bool
}

var errDone = errors.New("nothing more to learn")

func (v *verifier) readAll(files *snapshot) (err error) {
	lines := newLineReader()
	for _, path := range files.rotated {
		v.at = position{path: path}
		rest, err := lines.readPath(path, v.see)
		if err != nil {
			return err
		}
		if rest > 0 && v.broken == nil {
			v.breakAt(position{path, v.at.line + 1}, "this line is cut short")
			return nil
		}
	}
	v.at = position{path: files.current.Name()}
	_, v.Unfinished, err = lines.read(files.current, 0, v.see)
	return err
}

func (v *verifier) see(line []byte) error {
	v.at.line++
	h, err := parseHeader(line)
	switch {
	case v.broken != nil:
		if v.refine == nil || !v.refine(h) {
			return errDone
		}
	case err != nil:
		v.breakAt(v.at, "this line %v", err)
	case h.Seq != v.Records+1:
		v.wrongSeq(h)
	case h.Prev != v.head.String():
		v.wrongPrev(h, line)
	default:
		v.Records, v.head, v.last = h.Seq, sha256.Sum256(line), v.at
		if v.wanted != nil && v.head == *v.wanted {
			v.HeadSeq = h.Seq
		}
	}
	return nil
}

func (v *verifier) breakAt(at position, format string, args ...any) {
	v.broken = &BreakError{at.path, at.line, fmt.Sprintf(format, args...)}
}

func (v *verifier) wrongSeq(h header) {
	at, due := v.at, v.Records+1
	switch {
	case h.Prev == v.head.String():
		v.breakAt(at, "record %d was changed: its seq is now %d", due, h.Seq)
		return
	case h.Seq < due:
		v.breakAt(at, "record %d was repeated or inserted here, where record %d belongs", h.Seq, due)
		return
	case h.Seq == due+1:
		v.breakAt(at, "record %d was removed from before this line", due)
	case at.line == 1:
		v.breakAt(at, "records %d to %d were removed from before this line; is the file %s missing?", due, h.Seq-1, rotatedName(due))
	default:
		v.breakAt(at, "records %d to %d were removed from before this line", due, h.Seq-1)
	}
	v.refine = func(later header) bool {
		if later.Seq == due {
			v.breakAt(at, "records were reordered: record %d belongs here, but is at %s line %d", due, v.at.path, v.at.line)
		}
		return later.Seq != due
	}
}

// wrongPrev blames the line before, unless the next line shows that it is this
// line's prev that was changed.
func (v *verifier) wrongPrev(h header, line []byte) {
	at := v.at
	blameThisLine := func() { v.breakAt(at, "record %d was changed: its prev is not the hash of the line before", h.Seq) }
	if v.Records == 0 {
		blameThisLine()
		return
	}
	v.breakAt(v.last, "record %d was changed: its hash is not the prev of the next line", v.Records)
	mended := hash(sha256.Sum256(bytes.Replace(line, []byte(h.Prev), []byte(v.head.String()), 1)))
	v.refine = func(next header) bool {
		if next.Prev == mended.String() {
			blameThisLine()
		}
		return false
	}
}
