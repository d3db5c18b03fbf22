package stdio

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// InputPending reports whether the server has yet to read some of its stdin, as while it is installed or loaded.
func (p *Process) InputPending() bool {
	unread := 0
	if pipe, ok := p.In.(syscall.Conn); ok {
		if raw, err := pipe.SyscallConn(); err == nil {
			// A pipe that is closed holds nothing.
			_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
		}
	}
	return unread > 0
}
