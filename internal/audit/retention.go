package audit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/clock"
)

// With a MaxAge, a file is rotated at this age however small, so that a quiet server's records expire too.
const rotateAfter = 24 * time.Hour

const prunedEvent = "pruned"

// Retention says which full files to delete, oldest first. Zero keeps everything.
type Retention struct {
	MaxBytes int64 // of all files together
	MaxAge   time.Duration
}

// pruned is the event for a deleted file. It vouches for the start of the rest,
// whose first prev is LastHash.
type pruned struct {
	File     string `json:"file"`
	LastSeq  uint64 `json:"last_seq"`
	LastHash string `json:"last_hash"`
	Reason   string `json:"reason"` // "size" or "age"
}

// SetRetention takes effect at once, in the background.
func (l *Log) SetRetention(r Retention) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retention = r
	l.pruneSoon()
}

func (l *Log) pruneSoon() {
	select {
	case l.pruneNow <- struct{}{}:
	default:
	}
}

func (l *Log) prune() error {
	l.mu.Lock()
	keep, total := l.retention, l.rotateBytes // the current file may grow to that
	var err error
	if keep.MaxAge > 0 && l.file != nil && l.size > 0 && l.now().Sub(l.firstTime).Abs() >= rotateAfter {
		err = l.rotateNow()
	}
	l.mu.Unlock()
	if keep != (Retention{}) {
		err = errors.Join(err, l.pruneFiles(keep, total))
	}
	return errors.Join(err, l.writeUnrecorded())
}

func (l *Log) rotateNow() error {
	if err := l.dropTorn(); err != nil {
		return err
	}
	if err := l.rotate(); err != nil {
		return err
	}
	return l.openCurrent()
}

func (l *Log) pruneFiles(keep Retention, total int64) error {
	paths, err := rotatedFiles(l.dir)
	if err != nil {
		return err
	}
	sizes := make([]int64, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		sizes[i] = info.Size()
		total += sizes[i]
	}
	passed := l.surelyPassed(keep, paths)
	for i, path := range paths {
		event, written, err := describeEnd(path)
		// A file that ends in the future was written while the clock was wrong, and is no newer than the next.
		for next := i + 1; err == nil && written.After(l.now()) && next < len(paths); next++ {
			_, written, err = describeEnd(paths[next])
		}
		switch {
		case err != nil:
			return err
		case keep.MaxBytes > 0 && total > keep.MaxBytes:
			event.Reason = "size"
		case keep.MaxAge > 0 && passed.Sub(written) > keep.MaxAge:
			event.Reason = "age"
		default:
			return nil
		}
		if err := l.remove(path, event); err != nil {
			return err
		}
		total -= sizes[i]
	}
	return nil
}

// surelyPassed returns the time to measure ages by. Until the clock has proved steady, that is
// the last that the log bears witness to, and that the clock has had long enough to take back.
func (l *Log) surelyPassed(keep Retention, paths []string) time.Time {
	now := l.now()
	if keep.MaxAge == 0 || l.clock.Steady(now) {
		return now
	}
	l.mu.Lock()
	witnessed := l.firstTime
	l.mu.Unlock()
	for _, path := range slices.Backward(paths) {
		if now.Sub(witnessed) >= clock.TrustAfter {
			break
		}
		_, witnessed, _ = describeEnd(path) // one that cannot be read gives the zero time, by which nothing is old
	}
	if now.Sub(witnessed) < clock.TrustAfter {
		return time.Time{}
	}
	return witnessed
}

// describeEnd reads a file's last record and its time. Of a damaged file it
// vouches for nothing, so that deleting that does not hide the damage.
func describeEnd(path string) (event pruned, written time.Time, err error) {
	file, err := os.Open(path)
	if err != nil {
		return event, written, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return event, written, err
	}
	end, err := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-maxLine), maxLine))
	event, written = pruned{File: filepath.Base(path)}, info.ModTime()
	last := lastLine(end)
	if h, err := parseHeader(last); err == nil {
		event.LastSeq, event.LastHash, written = h.Seq, hash(sha256.Sum256(last)).String(), h.Time
	}
	return event, written, err
}

// remove records a deletion before it happens, so that no crash leaves the rest
// without a start. On a full disk that order would never make room, so there
// the event waits.
func (l *Log) remove(path string, event pruned) error {
	recorded := l.Append(prunedEvent, event) == nil && l.sync() == nil
	if err := os.Remove(path); err != nil {
		return err
	}
	if !recorded {
		l.unrecorded = append(l.unrecorded, event)
	}
	l.log.Info("audit file pruned", "file", event.File, "reason", event.Reason, "last_seq", event.LastSeq, "last_hash", event.LastHash)
	return nil
}

func (l *Log) writeUnrecorded() error {
	for ; len(l.unrecorded) > 0; l.unrecorded = l.unrecorded[1:] {
		if err := l.Append(prunedEvent, l.unrecorded[0]); err != nil {
			return err
		}
	}
	return nil
}

func lastLine(lines []byte) []byte {
	_, last := splitTorn(bytes.TrimSuffix(lines, []byte("\n")))
	return last
}
