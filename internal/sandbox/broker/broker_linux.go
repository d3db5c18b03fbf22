package broker

import (
	"context"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// These are struct seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd of <linux/seccomp.h>.
type (
	notification struct {
		id         uint64
		pid, flags uint32
		number     int32
		arch       uint32
		address    uint64
		args       [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	addFD struct {
		id                             uint64
		flags, source, target, fdFlags uint32
	}
)

var (
	errToKernel = errors.New("the kernel makes the call, under Landlock")
	errAnswered = errors.New("the answer is sent separately")
)

// broker serves one child and all that it starts.
type broker struct {
	listener   *os.File
	root       *os.File // in the child's mount namespace
	grants     *grants.Set
	connecting chan struct{} // a place for each connect that is under way
}

// Serve answers the calls that come to a seccomp listener, until ctx ends, and closes both files.
func Serve(ctx context.Context, listener, root *os.File, granted *grants.Set) error {
	defer listener.Close()
	defer root.Close()
	stopped, stop, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stopped.Close()
	context.AfterFunc(ctx, func() { stop.Close() })
	// From Linux 6.6, the child and the broker then take turns on one processor.
	_ = unix.IoctlSetInt(int(listener.Fd()), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)

	b := &broker{listener: listener, root: root, grants: granted, connecting: make(chan struct{}, maxConnecting)}
	waits := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}, {Fd: int32(stopped.Fd())}}
	for {
		if _, err := unix.Poll(waits, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || waits[0].Revents&unix.POLLIN == 0 || waits[1].Revents != 0 {
			return err
		}
		c := &call{broker: b}
		// This fails if a signal has ended the call meanwhile.
		if b.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)) == nil {
			c.answer(Calls[uint32(c.number)].handle(c))
		}
	}
}

func (b *broker) ioctl(request uintptr, argument unsafe.Pointer) error {
	raw, err := b.listener.SyscallConn()
	if err != nil {
		return err
	}
	errno := unix.EINTR
	for errno == unix.EINTR && err == nil {
		err = raw.Control(func(fd uintptr) { _, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)) })
	}
	if err == nil && errno != 0 {
		return errno
	}
	return err
}

func (c *call) answer(outcome error) {
	r := response{id: c.id}
	errno, isErrno := errors.AsType[unix.Errno](outcome)
	switch {
	case errors.Is(outcome, errAnswered):
		return
	case errors.Is(outcome, errToKernel):
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		r.errno = -int32(errno)
	case outcome != nil:
		r.errno = -int32(unix.EACCES)
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // the caller may be gone
}

// answerWith gives the child a descriptor as the call's result.
func (c *call) answerWith(fd int, closeOnExec bool) error {
	add := addFD{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd)}
	if closeOnExec {
		add.fdFlags = unix.O_CLOEXEC
	}
	if err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add)); err != nil {
		return err
	}
	return errAnswered
}
