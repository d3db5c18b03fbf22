package proxy

import (
	"sync"
	"sync/atomic"
)

// One caller may take half of each.
const (
	maxInFlight = 20_000
	// The requests in flight may add up to this many of the largest size.
	maxFullSizeInFlight = 256
)

// load counts the requests in flight, and their bytes.
type load struct {
	requestBytes int64

	mu       sync.Mutex
	total    share
	byCaller map[string]*share
}

type share struct {
	requests, bytes int64
	unread          atomic.Int64 // bytes of large messages that its client has yet to take
}

func newLoad(requestBytes int64) *load {
	return &load{requestBytes: requestBytes, byCaller: map[string]*share{}}
}

// claim is one request's part of the load.
type claim struct {
	load   *load
	caller string
	own    *share
	bytes  int64
}

// claim takes a body of unknown length to be as large as it may be.
func (l *load) claim(caller string, length int64) (claim, bool) {
	if length < 0 || length > l.requestBytes {
		length = l.requestBytes
	}
	maxBytes := maxFullSizeInFlight * max(l.requestBytes, 4<<20)
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.byCaller[caller]
	if own == nil {
		own = new(share)
	}
	if l.total.requests >= maxInFlight || own.requests >= maxInFlight/2 || l.total.bytes+length > maxBytes || own.bytes+length > maxBytes/2 {
		return claim{}, false
	}
	l.byCaller[caller] = own
	c := claim{load: l, caller: caller, own: own}
	c.add(1, length)
	return c, true
}

func (c *claim) add(requests, bytes int64) {
	c.bytes += bytes
	for _, s := range []*share{c.own, &c.load.total} {
		s.requests += requests
		s.bytes += bytes
	}
}

func (c *claim) shrink(to int64) {
	if to < c.bytes {
		c.load.mu.Lock()
		defer c.load.mu.Unlock()
		c.add(0, to-c.bytes)
	}
}

func (c *claim) release() {
	c.load.mu.Lock()
	defer c.load.mu.Unlock()
	if c.add(-1, -c.bytes); c.own.requests == 0 {
		delete(c.load.byCaller, c.caller)
	}
}
