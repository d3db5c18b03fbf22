package stdio

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// maxPipeBytes is the most that a pipe can hold, by Linux's default pipe-max-size.
const maxPipeBytes = 1 << 20

// output reads a child's stdout or stderr. It ends when the child does, even if
// a helper that left the process group still holds the pipe open.
type output struct {
	pipe    *os.File
	drained int // bytes read since the child ended
}

// childEnded wakes a waiting Read, which then gives only what the pipe already holds.
func (o *output) childEnded() {
	_ = o.pipe.SetReadDeadline(time.Now()) // the pipe may be closed already
}

func (o *output) Read(p []byte) (int, error) {
	n, err := o.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := o.pipe.SyscallConn()
	if err != nil || o.drained >= maxPipeBytes {
		return 0, io.EOF
	}
	// Go's pipes do not block, so any failure means that nothing is left.
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	if n <= 0 {
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}

func (o *output) Close() error { return o.pipe.Close() }
