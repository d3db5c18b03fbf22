package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Summary describes a log whose chain is whole.
type Summary struct {
	Records    uint64
	Pruned     uint64 // how many records before those retention deleted
	PrunedBy   uint64 // the record that says so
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
	wanted, err := parseHead(head)
	if err != nil {
		return Summary{}, err
	}
	for try := 1; ; try++ {
		files, err := takeSnapshot(dir)
		if err != nil {
			return Summary{}, err
		}
		v := &verifier{wanted: wanted}
		err = v.check(files)
		// Retention may have deleted a file, or recorded that, beyond the snapshot.
		overtaken := errors.Is(err, fs.ErrNotExist) || v.awaitsVoucher() && !isAt(files.current, files.current.Name())
		files.current.Close()
		if err == nil {
			return v.Summary, nil
		}
		if !overtaken || try == verifyTries {
			return Summary{}, err
		}
	}
}

const verifyTries = 10

// parseHead returns nil for no head.
func parseHead(head string) (*hash, error) {
	if head == "" {
		return nil, nil
	}
	digits, err := hex.DecodeString(strings.TrimSpace(head))
	if err != nil || len(digits) != sha256.Size {
		return nil, errors.New(`a head is 64 hexadecimal digits; copy it from an "audit head" line of the service log`)
	}
	return (*hash)(digits), nil
}

func (v *verifier) check(files *snapshot) error {
	err := v.readAll(files)
	switch {
	case v.broken != nil:
		return v.broken
	case err != nil:
		return err
	case v.awaitsVoucher():
		return &BreakError{v.firstAt.path, 1, fmt.Sprintf(
			"records %d to %d were removed from before this line, and no pruned event accounts for that; is the file %s missing?",
			v.lastPruned+1, v.Pruned, rotatedName(v.lastPruned+1))}
	case v.wanted != nil && v.HeadSeq == 0:
		causes := "the log's end was cut off or rewritten, or the head is of another log"
		if v.Pruned > 0 {
			causes += fmt.Sprintf(", or of one of the first %d records, which retention deleted", v.Pruned)
		}
		return fmt.Errorf("none of the %d records has the head %s: %s", v.Records, v.wanted, causes)
	}
	v.Files, v.Head = len(files.rotated)+1, v.head.String()
	return nil
}

// awaitsVoucher reports whether the log starts late, with nothing so far to say why.
func (v *verifier) awaitsVoucher() bool {
	return v.broken == nil && v.Pruned > 0 && v.PrunedBy == 0
}

type position struct {
	path string
	line int
}

type verifier struct {
	Summary
	wanted   *hash
	head     hash
	seq      uint64 // of the line that has that hash
	at, last position

	first      header // of a log that starts late
	firstAt    position
	lastPruned uint64 // the highest record before first that retention is known to have deleted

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
	if err == nil && v.broken == nil && v.seq == 0 && h.Seq > 1 {
		v.startLate(h)
	}
	switch {
	case v.broken != nil:
		if v.refine == nil || !v.refine(h) {
			return errDone
		}
	case err != nil:
		v.breakAt(v.at, "this line %v", err)
	case h.Seq != v.seq+1:
		v.wrongSeq(h)
	case h.Prev != v.head.String():
		v.wrongPrev(h, line)
	default:
		v.Records++
		v.seq, v.head, v.last = h.Seq, sha256.Sum256(line), v.at
		if h.Event == prunedEvent && v.awaitsVoucher() {
			v.seePruned(h, line)
		}
		if v.wanted != nil && v.head == *v.wanted {
			v.HeadSeq = h.Seq
		}
	}
	return nil
}

// startLate takes the first line's word for what came before, until a pruned event confirms it.
func (v *verifier) startLate(h header) {
	prev, err := hex.DecodeString(h.Prev)
	if err != nil || len(prev) != sha256.Size || hash(prev) == (hash{}) {
		return
	}
	v.first, v.firstAt = h, v.at
	v.Pruned, v.seq, v.head = h.Seq-1, h.Seq-1, hash(prev)
}

func (v *verifier) seePruned(h header, line []byte) {
	var event pruned
	switch {
	case json.Unmarshal(line, &event) != nil:
	case event.LastSeq == v.Pruned && event.LastHash == v.first.Prev:
		v.PrunedBy = h.Seq
	case event.LastSeq < v.Pruned:
		v.lastPruned = max(v.lastPruned, event.LastSeq)
	}
}

func (v *verifier) breakAt(at position, format string, args ...any) {
	v.broken = &BreakError{at.path, at.line, fmt.Sprintf(format, args...)}
}

func (v *verifier) wrongSeq(h header) {
	at, due := v.at, v.seq+1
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
	v.breakAt(v.last, "record %d was changed: its hash is not the prev of the next line", v.seq)
	mended := hash(sha256.Sum256(bytes.Replace(line, []byte(h.Prev), []byte(v.head.String()), 1)))
	v.refine = func(next header) bool {
		if next.Prev == mended.String() {
			blameThisLine()
		}
		return false
	}
}
