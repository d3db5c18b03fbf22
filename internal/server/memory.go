package server

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// With a small heap Go collects dozens of times a second under load, which
// costs a sixth of the CPU. Raising GOGC would multiply a large heap too.
// Memory that is never touched is not resident, and adds only its own size.
const ballastBytes = 24 << 20

var ballast []byte

// CollectLessOften gives the heap a ballast, unless the operator has tuned the collector.
func CollectLessOften() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ballast = make([]byte, ballastBytes)
	// Go writes zeros to all of it if any part has been used before, so give its whole pages back.
	page := os.Getpagesize()
	start := page - int(uintptr(unsafe.Pointer(&ballast[0]))%uintptr(page))
	_ = unix.Madvise(ballast[start:start+ballastBytes-page], unix.MADV_DONTNEED) // a failure costs only memory
}
