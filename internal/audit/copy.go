package audit

import (
	"io"
	"time"
)

// copyPatience is how long Close waits for a reader of the copy.
const copyPatience = 5 * time.Second

// copier follows the files as `audit tail -f` does. A slow reader therefore
// delays no call, costs no memory and loses no line.
type copier struct {
	stop, done chan struct{}
}

// SetCopy has each line from now on written to out too, or with nil ends that.
// A copy that is under way keeps its writer.
func (l *Log) SetCopy(out io.Writer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case out == nil && l.copier != nil:
		close(l.copier.stop)
		l.copier = nil
	case out != nil && l.copier == nil:
		if err := l.makeRoom(0); err != nil {
			return err
		}
		files, err := takeSnapshot(l.dir)
		if err != nil {
			return err
		}
		l.copier = &copier{make(chan struct{}), make(chan struct{})}
		go l.copy(l.copier, &tail{dir: l.dir, lines: newLineReader(), files: files, offset: l.size}, out)
	}
	return nil
}

func (l *Log) copy(c *copier, t *tail, out io.Writer) {
	defer close(c.done)
	defer func() { t.files.current.Close() }()
	// Each says when a run of failures starts, rather than at every line.
	warner := func(message string) func(error) {
		failing := false
		return func(err error) {
			if err != nil && !failing {
				l.log.Error(message, "error", err)
			}
			failing = err != nil
		}
	}
	afterRead, afterWrite := warner("the audit log cannot be read for its copy"), warner("the audit log's copy is losing lines; the files still have them")
	var whole []byte
	t.each = func(line []byte) error {
		whole = append(append(whole[:0], line...), '\n')
		_, err := out.Write(whole)
		afterWrite(err)
		return nil
	}
	for stopped := false; !stopped; {
		select {
		case <-c.stop:
			stopped = true
		case <-time.After(followEvery):
		}
		afterRead(t.readNew())
	}
}

// endCopy lets the copy catch up with a log that takes no more lines.
func (l *Log) endCopy() {
	l.mu.Lock()
	c := l.copier
	l.copier = nil
	l.mu.Unlock()
	if c == nil {
		return
	}
	close(c.stop)
	select {
	case <-c.done:
	case <-time.After(copyPatience):
		l.log.Error("the reader of the audit log's copy has not taken the last lines; the files still have them")
	}
}
