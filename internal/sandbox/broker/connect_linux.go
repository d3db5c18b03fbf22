package broker

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxConnecting bounds the threads that one child can keep waiting in Postern.
const maxConnecting = 64

// connect keeps a child from Unix sockets outside its grants, where Landlock is too old to. Seccomp
// cannot tell those from other addresses, and the child could swap them, so the broker makes every connection.
func (c *call) connect(theirs int, addressAt uint64, size int) error {
	if size < 2 || size > unix.SizeofSockaddrAny {
		return unix.EINVAL
	}
	address, err := c.read(addressAt, size)
	if err != nil || len(address) < size {
		return unix.EFAULT
	}
	process, err := c.status("Tgid", 10)
	if err != nil {
		return err
	}
	socket, err := CopyDescriptor(process, theirs)
	if err != nil {
		return err
	}
	run := func() error {
		defer unix.Close(socket)
		return c.connectTo(socket, address)
	}
	if flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); err == nil && flags&unix.O_NONBLOCK != 0 {
		return run()
	}
	select {
	case c.connecting <- struct{}{}:
	default:
		unix.Close(socket)
		return unix.EAGAIN
	}
	go func() {
		c.answer(run())
		<-c.connecting
	}()
	return errAnswered
}

func (c *call) connectTo(socket int, address []byte) error {
	if binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address))); errno != 0 {
			return errno
		}
		return nil
	}
	path, _, _ := bytes.Cut(address[2:], []byte{0})
	if len(path) == 0 {
		return unix.EPERM // an abstract address, which no grant can name
	}
	name, err := c.resolve(unix.AT_FDCWD, string(path), true)
	if err != nil {
		return err
	}
	file, err := c.openWritable(name)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	return unix.Connect(socket, &unix.SockaddrUnix{Name: ownDescriptor(file)})
}

// CopyDescriptor takes a copy of another process's descriptor.
func CopyDescriptor(pid, theirs int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, theirs, 0)
}
