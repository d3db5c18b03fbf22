package budget

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// overdraftTime is how long an answer that trickles in or out may keep the next from overdrawing too.
	overdraftTime = 30 * time.Second
	maxOverdrafts = 3
	// stalledFor is how long a caller that has left an answer unread cannot hold up a shared connection.
	stalledFor = time.Minute
)

// pool shares bytes out among callers. None gets more than it leaves free, so a
// caller has about half at most, and there is always some room for the next.
//
// One holding at a time may overdraw, by as much as it needs. That lets in a
// message that is larger than the pool, and finishes one answer when many are
// half read and none can grow.
type pool struct {
	size int64

	mu        sync.Mutex
	used      int64 // but for overdrawn holdings
	byCaller  map[string]int64
	overdrawn []*holding // oldest first
	waiting   []*waiter  // oldest first
	stalled   map[string]time.Time
}

// holding is what one account has of one pool, whose lock guards it.
type holding struct {
	pool           *pool
	caller         string
	bytes          int64
	overdrawnSince time.Time // zero unless it is
}

type waiter struct {
	*holding
	wants         int64
	holdsUpOthers func() bool // nil unless it holds up a connection that callers share
	granted       chan struct{}
}

func (h *holding) isOverdrawn() bool { return !h.overdrawnSince.IsZero() }

func (p *pool) fits(h *holding, n int64) bool {
	return h.isOverdrawn() || p.byCaller[h.caller]+n <= p.size-p.used
}

func (p *pool) heldBy(caller string) int64 {
	bytes := p.byCaller[caller]
	for _, h := range p.overdrawn {
		if h.caller == caller {
			bytes += h.bytes
		}
	}
	return bytes
}

func (p *pool) add(h *holding, n int64) {
	if h.bytes += n; h.isOverdrawn() {
		return
	}
	if p.byCaller == nil {
		p.byCaller = map[string]int64{}
	}
	p.used += n
	if own := p.byCaller[h.caller] + n; own == 0 {
		delete(p.byCaller, h.caller)
	} else {
		p.byCaller[h.caller] = own
	}
}

func (p *pool) mayOverdraw() bool {
	n := len(p.overdrawn)
	return n == 0 || n < maxOverdrafts && time.Since(p.overdrawn[n-1].overdrawnSince) >= overdraftTime
}

// overdraw moves a holding's bytes out of the pool's counts, until it has given all of them back.
func (p *pool) overdraw(h *holding) {
	bytes := h.bytes
	p.add(h, -bytes)
	h.bytes, h.overdrawnSince, p.overdrawn = bytes, time.Now(), append(p.overdrawn, h)
}

// take adds n bytes if they fit, or if the holding may overdraw and nobody waits to.
func (p *pool) take(h *holding, n int64) bool {
	if !p.fits(h, n) {
		if len(p.waiting) > 0 || !p.mayOverdraw() {
			return false
		}
		p.overdraw(h)
	}
	p.add(h, n)
	return true
}

// giveBack frees n bytes, and serves those who wait.
func (p *pool) giveBack(h *holding, n int64) {
	if p.add(h, -n); h.bytes == 0 && h.isOverdrawn() {
		h.overdrawnSince = time.Time{}
		p.overdrawn = slices.DeleteFunc(p.overdrawn, func(other *holding) bool { return other == h })
	}
	p.serve()
}

// transfer moves n bytes to another holding. An overdraft goes with them, or that holding could wait for its own message.
func (p *pool) transfer(from, to *holding, n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from.isOverdrawn() && !to.isOverdrawn() {
		p.overdraw(to)
	}
	p.add(to, n)
	p.giveBack(from, n)
}

// serve gives room to all who fit, and the overdraft to the oldest waiter of the caller who has least.
func (p *pool) serve() {
	for len(p.waiting) > 0 {
		p.waiting = slices.DeleteFunc(p.waiting, func(w *waiter) bool {
			fits := p.fits(w.holding, w.wants)
			if fits {
				p.add(w.holding, w.wants)
				close(w.granted)
			}
			return fits
		})
		if len(p.waiting) == 0 || !p.mayOverdraw() {
			return
		}
		next := p.waiting[0]
		for _, w := range p.waiting {
			if p.heldBy(w.caller) < p.heldBy(next.caller) {
				next = w
			}
		}
		p.overdraw(next.holding)
	}
}

func (p *pool) noteStalled(caller string) {
	if p.stalled == nil {
		p.stalled = map[string]time.Time{}
	}
	maps.DeleteFunc(p.stalled, func(_ string, since time.Time) bool { return time.Since(since) >= stalledFor })
	p.stalled[caller] = time.Now()
}

// grow waits until the holding has n bytes more.
func (h *holding) grow(ctx context.Context, n int64, holdsUpOthers func() bool) error {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.take(h, n) {
		return nil
	}
	if holdsUpOthers != nil && time.Since(p.stalled[h.caller]) < stalledFor && holdsUpOthers() {
		return ErrUnread
	}
	w := &waiter{holding: h, wants: n, holdsUpOthers: holdsUpOthers, granted: make(chan struct{})}
	for p.waiting = append(p.waiting, w); ; {
		if p.serve(); !slices.Contains(p.waiting, w) {
			return nil
		}
		if ctx.Err() != nil {
			p.waiting = slices.DeleteFunc(p.waiting, func(other *waiter) bool { return other == w })
			return context.Cause(ctx)
		}
		p.mu.Unlock()
		select {
		case <-w.granted:
		case <-ctx.Done():
		case <-time.After(overdraftTime / 4): // an overdraft may have lapsed
		}
		p.mu.Lock()
	}
}

func (h *holding) shrink(n int64) {
	if n > 0 {
		h.pool.mu.Lock()
		defer h.pool.mu.Unlock()
		h.pool.giveBack(h, n)
	}
}
