package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// reacher is an adapter that lists its tools without its app, and so has another way to ask after it.
type reacher interface {
	Reach(context.Context) error
}

func (r *route) reach(ctx context.Context) error {
	if adapter, ok := r.Upstream.(reacher); ok {
		return adapter.Reach(ctx)
	}
	return nil
}

// Probe asks an upstream for its tools, unless it has just listed them, and
// says how many it has. The error is masked.
func (p *Proxy) Probe(ctx context.Context, name string) (int, error) {
	table := p.table.Load()
	r := table.named(name)
	if r == nil {
		return 0, fmt.Errorf("there is no upstream %q", name)
	}
	var err error
	listed := r.catalogs[tools].last.Load()
	if listed == nil || time.Since(listed.fetched) > renewAfter {
		listed, err = p.fetch(ctx, r, tools, ownRequest())
	}
	if err == nil {
		err = r.reach(ctx)
	}
	if err != nil {
		return 0, errors.New(p.maskUndecided(table, r, failureText(r, err)))
	}
	return len(listed.items), nil
}
