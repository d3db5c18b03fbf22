// Package audit writes and reads the audit log: lines of JSON, each of which
// holds the hash of the line before.
package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	rotateBytes = 10 << 20
	upkeepEvery = time.Minute
)

var errClosed = errors.New("the audit log is closed")

// Log is the one writer of an audit folder. It is safe for concurrent use.
type Log struct {
	dir         string
	log         *slog.Logger
	lock        *os.File
	rotateBytes int64
	refusals    refusals
	stop        chan struct{}
	background  sync.WaitGroup
	close       func() error

	mu       sync.Mutex
	file     *os.File // nil until it can be opened again
	size     int64    // of its whole lines
	torn     bool     // a failed write may have left more than that
	firstSeq uint64   // of its first record
	seq      uint64
	head     hash
	line     []byte
	failing  bool // the last write did
	closed   bool
}

// Open locks the folder, making it if need be, and carries on its chain.
func Open(dir string, log *slog.Logger) (*Log, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, log: log, lock: lock, rotateBytes: rotateBytes, stop: make(chan struct{})}
	l.close = sync.OnceValue(l.finish)
	if err := l.resume(); err != nil {
		l.file.Close()
		lock.Close()
		return nil, fmt.Errorf("opening the audit log: %w", err)
	}
	l.background.Go(l.keepUp)
	return l, nil
}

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
		return fmt.Errorf("writing a %s event to the audit log: %w", event, err)
	}
	return nil
}

func (l *Log) write(event string, body []byte) error {
	l.line = appendLine(l.line[:0], l.seq+1, time.Now(), event, l.head, body)
	if err := l.makeRoom(int64(len(l.line))); err != nil {
		return err
	}
	if n, err := l.file.Write(l.line); err != nil {
		l.torn = n > 0
		return errors.Join(err, l.dropTorn())
	}
	l.size += int64(len(l.line))
	l.seq++
	l.head = sha256.Sum256(l.line[:len(l.line)-1])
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
	if !l.torn {
		return nil
	}
	err := l.file.Truncate(l.size)
	l.torn = err != nil
	return err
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
	return nil
}

// letGo closes the file in the background, since syncing it takes a while.
func (l *Log) letGo() {
	file := l.file
	l.file, l.torn = nil, false
	l.background.Go(func() {
		if err := errors.Join(file.Sync(), file.Close(), l.lock.Sync()); err != nil {
			l.log.Error("a full audit file may not have reached the disk", "error", err)
		}
	})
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
	l.file, l.size, l.firstSeq = file, info.Size(), l.seq+1
	return nil
}

func (l *Log) keepUp() {
	ticker := time.NewTicker(upkeepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		if !l.closed && l.letGoIfMoved() {
			_ = l.openCurrent() // the next Append tries again, and says why it cannot
		}
		l.mu.Unlock()
		if err := errors.Join(l.writeRefusals(), l.publishHead()); err != nil {
			l.log.Error("the audit log cannot be written", "error", err)
		}
	}
}

// publishHead syncs the file and puts the chain's head in the service log,
// which whoever can rewrite the audit folder may be unable to reach.
func (l *Log) publishHead() error {
	l.mu.Lock()
	file, seq, head := l.file, l.seq, l.head
	l.mu.Unlock()
	if seq > 0 {
		l.log.Info("audit head", "seq", seq, "head", head.String())
	}
	if file != nil {
		if err := file.Sync(); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
	return nil
}

// Close writes the pending refusals, logs the head and releases the folder.
func (l *Log) Close() error {
	return l.close()
}

func (l *Log) finish() error {
	close(l.stop)
	err := l.writeRefusals()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.background.Wait()
	err = errors.Join(err, l.publishHead())
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	return errors.Join(err, l.lock.Close())
}
