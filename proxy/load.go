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

// place is one request's part of the load.
type place struct {
	load   *load
	caller string
	own    *share
	bytes  int64
}

// enter takes a body of unknown length to be as large as it may be.
func (l *load) enter(caller string, length int64) (place, bool) {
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
		return place{}, false
	}
	l.byCaller[caller] = own
	p := place{load: l, caller: caller, own: own}
	p.add(1, length)
	return p, true
}

func (p *place) add(requests, bytes int64) {
	p.bytes += bytes
	for _, s := range []*share{p.own, &p.load.total} {
		s.requests += requests
		s.bytes += bytes
	}
}

func (p *place) shrink(to int64) {
	if to < p.bytes {
		p.load.mu.Lock()
		defer p.load.mu.Unlock()
		p.add(0, to-p.bytes)
	}
}

func (p *place) leave() {
	p.load.mu.Lock()
	defer p.load.mu.Unlock()
	if p.add(-1, -p.bytes); p.own.requests == 0 {
		delete(p.load.byCaller, p.caller)
	}
}
