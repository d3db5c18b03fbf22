package server

import (
	"cmp"
	"os"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/budget"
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

// restOfServer is the least that the heap may take beyond the messages in flight.
const restOfServer = 128 << 20

// openMemory returns the budget for messages. Go would let the heap grow to twice what is
// in use, so the collector gets a limit too, unless the operator has given it one.
func (s *Server) openMemory() *budget.Budget {
	limit := cmp.Or(int64(s.cfg.Limits.Memory), budget.Default())
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit + max(limit/2, restOfServer) + int64(len(ballast)))
	}
	return budget.New(limit)
}
