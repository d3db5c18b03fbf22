package harness

import (
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

var givenPorts sync.Map

// FreeAddr returns a loopback address that nothing listens on. Its port is
// below the kernel's own range, so no outgoing connection takes it meanwhile.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := 11000 + rand.IntN(21000)
		if _, given := givenPorts.LoadOrStore(port, true); !given && reservePort(t, port) {
			return "127.0.0.1:" + strconv.Itoa(port)
		}
	}
	t.Fatal("found no free port")
	return ""
}

// reservePort binds a socket that never listens, which keeps other test binaries off the port. Linux
// lets a server bind beside it, since servers set SO_REUSEADDR and this function's own bind does not.
func reservePort(t testing.TB, port int) bool {
	t.Helper()
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	free := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil &&
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil
	if free && runtime.GOOS == "linux" {
		t.Cleanup(func() { syscall.Close(socket) })
	} else {
		syscall.Close(socket)
	}
	return free
}

// Listen listens on an address that the test may just have closed. A process
// that was being started at that moment holds the old socket until it has loaded.
func Listen(t testing.TB, addr string) (listener net.Listener) {
	t.Helper()
	Eventually(t, addr+" is free", func() bool {
		var err error
		listener, err = net.Listen("tcp", addr)
		return err == nil
	})
	return listener
}
