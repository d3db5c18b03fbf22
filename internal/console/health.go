package console

import (
	"context"
	"sync"
	"time"
)

const (
	probeEvery    = 15 * time.Second // while someone is looking
	probePatience = 10 * time.Second
	// A page waits this long for the probes that it starts, and a later refresh shows the rest.
	probeWait = 500 * time.Millisecond
)

// health is what the last probe of an upstream found.
type health struct {
	Name, Type string
	Known      bool
	Tools      int
	Trouble    string

	began time.Time
}

type probes struct {
	mu     sync.Mutex
	byName map[string]*health
}

// upstreamHealth probes the upstreams that are due. One that hangs holds up neither the page nor the others.
func (v *visit) upstreamHealth() []health {
	p, names := &v.probes, v.cfg.Upstreams.Names()
	answered, started := make(chan struct{}, len(names)), 0
	current := make(map[string]*health, len(names))
	p.mu.Lock()
	for _, name := range names {
		h := p.byName[name]
		if h == nil {
			h = &health{Name: name}
		}
		if current[name], h.Type = h, v.cfg.Upstreams[name].Type; v.now.Sub(h.began) >= probeEvery {
			h.began, h.Known = v.now, h.Known && v.now.Sub(h.began) < 2*probeEvery
			started++
			go func() {
				v.probe(h)
				answered <- struct{}{}
			}()
		}
	}
	p.byName = current
	p.mu.Unlock()

	for giveUp := time.After(probeWait); started > 0; started-- {
		select {
		case <-answered:
		case <-giveUp:
			started = 0
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]health, len(names))
	for i, name := range names {
		all[i] = *current[name]
	}
	return all
}

func (c *Console) probe(h *health) {
	ctx, cancel := context.WithTimeout(context.Background(), probePatience)
	defer cancel()
	tools, err := c.Probe(ctx, h.Name)
	c.probes.mu.Lock()
	defer c.probes.mu.Unlock()
	if h.Known, h.Tools, h.Trouble = true, tools, ""; err != nil {
		h.Trouble = err.Error()
	}
}
