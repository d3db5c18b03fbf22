package proxy

import "sync"

// maxInFlight is how many requests may be in flight, whatever the memory. One caller may have half.
const maxInFlight = 20_000

// load counts the requests in flight. The zero value has none.
type load struct {
	mu       sync.Mutex
	total    int
	byCaller map[string]int
}

// enter reports whether there is room for a request, which must then leave.
func (l *load) enter(caller string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total >= maxInFlight || l.byCaller[caller] >= maxInFlight/2 {
		return false
	}
	if l.byCaller == nil {
		l.byCaller = map[string]int{}
	}
	l.total++
	l.byCaller[caller]++
	return true
}

func (l *load) leave(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total--
	if l.byCaller[caller]--; l.byCaller[caller] == 0 {
		delete(l.byCaller, caller)
	}
}

// MemoryUsed is what the messages in flight are charged against limits.memory.
func (p *Proxy) MemoryUsed() int64 { return p.services.Memory.Used() }
