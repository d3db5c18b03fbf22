package audit

import (
	"errors"
	"os"
	"time"
)

const (
	upkeepEvery = time.Minute
	syncAfter   = time.Second // no call waits for the disk, so a power cut can lose this much
)

func (l *Log) keepUp() {
	ticker := time.NewTicker(upkeepEvery)
	defer ticker.Stop()
	written, syncDue := l.written, (<-chan time.Time)(nil)
	for {
		var err error
		select {
		case <-written:
			written, syncDue = nil, time.After(syncAfter)
		case <-syncDue:
			written, syncDue = l.written, nil
			l.reopenIfMoved()
			err = l.sync()
		case <-l.stop:
			return
		case <-l.pruneNow:
			err = l.prune()
		case <-ticker.C:
			l.reopenIfMoved()
			if err = l.prune(); !l.measure() { // else the sums wait, and grow no larger
				err = errors.Join(err, l.writeRefusals(), l.writeRepeats())
			}
			err = errors.Join(err, l.publishHead())
		}
		if err != nil {
			l.log.Error("the audit log cannot be written", "error", err)
		}
	}
}

func (l *Log) reopenIfMoved() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.letGoIfMoved() {
		_ = l.openCurrent() // the next Append tries again, and says why it cannot
	}
}

// publishHead syncs the file and puts the chain's head in the service log,
// which whoever can rewrite the audit folder may be unable to reach.
func (l *Log) publishHead() error {
	l.mu.Lock()
	seq, head := l.seq, l.head
	l.mu.Unlock()
	if seq > 0 {
		l.log.Info("audit head", "seq", seq, "head", head.String())
	}
	return l.sync()
}

func (l *Log) sync() error {
	l.mu.Lock()
	file := l.file
	l.mu.Unlock()
	if file != nil {
		if err := file.Sync(); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
	return nil
}
