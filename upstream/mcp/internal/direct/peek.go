package direct

import (
	"errors"
	"net"
	"syscall"
)

// isQuiet reports whether a read would have to wait.
func isQuiet(c net.Conn) (quiet bool) {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:]) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet && err == nil
}
