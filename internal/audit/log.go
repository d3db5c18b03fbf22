// Package audit writes and reads the audit log: lines of JSON, each of which
// holds the hash of the line before.
package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/clock"
	"github.com/postern-mcp/postern/internal/disk"
)

const rotateBytes = 10 << 20

var errClosed = errors.New("the audit log is closed")

// Log is the one writer of an audit folder. It is safe for concurrent use.
type Log struct {
	dir         string
	log         *slog.Logger
	rotateBytes int64
	refusals    refusals
	repeats     repeats
	space       func(dir string) disk.Space
	short       atomic.Bool // of space, when last measured
	now         func() time.Time
	clock       clock.Watch
	stop        chan struct{}
	pruneNow    chan struct{}
	written     chan struct{} // there are lines that have not been synced
	unrecorded  []pruned      // used by keepUp alone, and after it by finish
	upkeep      sync.WaitGroup
	background  sync.WaitGroup
	close       func() error
	endShare    func() // nil unless the log is shared

	mu         sync.Mutex
	lock       *os.File
	retention  Retention
	copier     *copier
	file       *os.File // nil until it can be opened again
	size       int64    // of its whole lines
	torn       int      // bytes that a failed write left after those
	firstSeq   uint64   // of its first record
	firstTime  time.Time
	seq        uint64
	head       hash
	line       []byte
	unmeasured int  // bytes written since the free space was measured
	failing    bool // the last write did
	closed     bool
}

// Open locks the folder, making it if need be, and carries on its chain.
func Open(dir string, log *slog.Logger) (*Log, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, log: log, lock: lock, rotateBytes: rotateBytes, stop: make(chan struct{}), pruneNow: make(chan struct{}, 1), written: make(chan struct{}, 1)}
	l.close, l.space, l.now = sync.OnceValue(l.finish), disk.Of, time.Now
	l.measure()
	if err := l.resume(); err != nil {
		l.file.Close()
		lock.Close()
		return nil, fmt.Errorf("opening the audit log: %w", err)
	}
	l.upkeep.Go(l.keepUp)
	return l, nil
}

// KeepServersOut takes the lock that a running server has, until the result is closed.
func KeepServersOut(dir string) (io.Closer, error) { return lockFolder(dir) }

func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the audit folder: %w", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the audit folder: %w", err)
	}
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		err = folder.Chmod(0o700)
	}
	if err == nil {
		return folder, nil
	}
	folder.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another Postern is already writing to %s; stop it, or give this one its own data_dir", dir)
	}
	return nil, fmt.Errorf("locking the audit folder %s: %w", dir, err)
}

// Append writes one event, whose fields marshal to a JSON object. When it
// returns nil the line survives the death of the process, though not yet a
// power cut. After an error the chain is whole, and a later call may succeed.
func (l *Log) Append(event string, fields any) error {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	body, err := e.encode(fields)
	if err == nil {
		l.mu.Lock()
		err = l.write(event, body)
		l.failing = err != nil
		l.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("writing a %s event to the audit log: %w%s", event, err, mendFor(err))
	}
	return nil
}

func mendFor(err error) string {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "; free some space, or set audit.max_size and reload"
	case errors.Is(err, syscall.EROFS), errors.Is(err, os.ErrPermission):
		return "; make the folder writable for the user that Postern runs as"
	}
	return ""
}

func (l *Log) write(event string, body []byte) error {
	now := l.now()
	l.line = appendLine(l.line[:0], l.seq+1, now, event, l.head, body)
	if err := l.makeRoom(int64(len(l.line))); err != nil {
		return err
	}
	if n, err := l.file.Write(l.line); err != nil {
		l.torn = n
		l.measure()
		// A file that was deleted to make room holds its space until it is closed.
		l.letGoIfMoved()
		return errors.Join(err, l.dropTorn())
	}
	if l.size == 0 {
		l.firstTime = now
	}
	l.size += int64(len(l.line))
	if l.unmeasured += len(l.line); l.unmeasured >= measureEvery {
		l.unmeasured = 0
		l.measure()
	}
	l.seq++
	l.head = sha256.Sum256(l.line[:len(l.line)-1])
	select {
	case l.written <- struct{}{}:
	default:
	}
	return nil
}

// makeRoom leaves a file open that ends in a whole line and can take one more.
func (l *Log) makeRoom(length int64) error {
	if l.closed {
		return errClosed
	}
	if err := l.dropTorn(); err != nil {
		return err
	}
	if l.file != nil && l.size > 0 && l.size+length > l.rotateBytes {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	if l.file == nil {
		return l.openCurrent()
	}
	return nil
}

func (l *Log) dropTorn() error {
	if l.torn == 0 {
		return nil
	}
	// Measured anew, since someone may have emptied the file to make room.
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	size := max(0, info.Size()-int64(l.torn))
	if err := l.file.Truncate(size); err != nil {
		return err
	}
	l.size, l.torn = size, 0
	return nil
}

func (l *Log) rotate() error {
	if l.letGoIfMoved() {
		return nil
	}
	target := filepath.Join(l.dir, rotatedName(l.firstSeq))
	if _, err := os.Lstat(target); err == nil {
		return fmt.Errorf("%s already exists; move it away", target)
	}
	if err := os.Rename(l.file.Name(), target); err != nil {
		return err
	}
	l.letGo()
	l.pruneSoon()
	return nil
}

// letGo closes the file in the background, since syncing it takes a while.
func (l *Log) letGo() {
	file := l.file
	l.file, l.torn = nil, 0
	l.background.Go(func() {
		if err := errors.Join(file.Sync(), file.Close(), syncFolder(l.dir)); err != nil {
			l.log.Error("a full audit file may not have reached the disk", "error", err)
		}
	})
}

func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// letGoIfMoved stops writing to a file that someone has deleted or renamed.
func (l *Log) letGoIfMoved() bool {
	if l.file == nil || isAt(l.file, l.file.Name()) {
		return false
	}
	l.log.Error("the audit file was moved or deleted, so its records are missing from the chain; Postern rotates it by itself",
		"file", l.file.Name())
	l.letGo()
	return true
}

func (l *Log) openCurrent() error {
	if !isAt(l.lock, l.dir) {
		// The folder was deleted, or another disk was mounted in its place.
		lock, err := lockFolder(l.dir)
		if err != nil {
			return err
		}
		l.lock.Close()
		l.lock = lock
	}
	file, err := os.OpenFile(filepath.Join(l.dir, currentName), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().Perm()&0o077 != 0 && info.Mode().IsRegular() {
		err = file.Chmod(0o600)
	}
	if err != nil {
		file.Close()
		return err
	}
	l.file, l.size, l.firstSeq, l.firstTime = file, info.Size(), l.seq+1, l.now()
	return nil
}

// Close writes the pending refusals, logs the head and releases the folder.
func (l *Log) Close() error {
	return l.close()
}

func (l *Log) finish() error {
	close(l.stop)
	l.upkeep.Wait()
	err := errors.Join(l.writeUnrecorded(), l.writeRefusals(), l.writeRepeats())
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.background.Wait()
	l.endCopy()
	if l.endShare != nil {
		l.endShare()
	}
	err = errors.Join(err, l.publishHead())
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	return errors.Join(err, l.lock.Close())
}
