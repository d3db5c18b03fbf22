package credentials

import (
	"context"
	"hash/crc32"
	"sync"
	"time"
)

// changes wakes those who wait on a caller's connections. Callers share its channels, so a waking may be for another.
type changes struct {
	mu      sync.Mutex
	waiting [256]chan struct{}
}

func (c *changes) slot(caller string) *chan struct{} {
	return &c.waiting[byte(crc32.ChecksumIEEE([]byte(caller)))]
}

func (c *changes) next(caller string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	slot := c.slot(caller)
	if *slot == nil {
		*slot = make(chan struct{})
	}
	return *slot
}

func (c *changes) announce(caller string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slot := c.slot(caller); *slot != nil {
		close(*slot)
		*slot = nil
	}
}

// until returns once done reports true or ctx has ended. It asks whenever a caller's connections may have changed.
func (c *changes) until(ctx context.Context, caller string, done func() bool) {
	for changed := c.next(caller); ctx.Err() == nil && !done(); changed = c.next(caller) {
		select {
		case <-changed:
		case <-time.After(rereadEvery):
		case <-ctx.Done():
		}
	}
}
