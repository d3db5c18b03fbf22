package direct

import (
	"slices"
	"sync"
	"time"
)

// pool keeps idle connections, the most recently used last.
type pool struct {
	most    int
	timeout time.Duration

	mu       sync.Mutex
	conns    []*conn
	sweeping bool
}

// get returns a connection that the server has neither closed nor written to, or nil.
func (p *pool) get(host string) *conn {
	for {
		p.mu.Lock()
		last := len(p.conns) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.conns[last]
		p.conns = slices.Delete(p.conns, last, last+1)
		p.mu.Unlock()
		if c.host == host && !p.expired(c) && isQuiet(c.Conn) {
			return c
		}
		c.Close()
	}
}

func (p *pool) put(c *conn) {
	c.since = time.Now().UnixNano()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) >= p.most {
		c.Close()
		return
	}
	p.conns = append(p.conns, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(p.timeout, p.sweep)
	}
}

func (p *pool) expired(c *conn) bool { return time.Now().UnixNano()-c.since >= int64(p.timeout) }

func (p *pool) sweep() {
	p.closeWhere(p.expired)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeping = len(p.conns) > 0; p.sweeping {
		time.AfterFunc(p.timeout/4, p.sweep)
	}
}

func (p *pool) closeWhere(match func(*conn) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *conn) bool {
		matches := match(c)
		if matches {
			c.Close()
		}
		return matches
	})
}
