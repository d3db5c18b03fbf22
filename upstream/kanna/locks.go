package kanna

import (
	"context"
	"fmt"
	"sync"
)

// locks is a set of named mutexes, each of which exists only while it is held.
type locks struct {
	held sync.Map // name → a channel that is closed on release
}

func (l *locks) lock(ctx context.Context, name string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := l.held.LoadOrStore(name, mine)
		if !taken {
			return func() {
				l.held.Delete(name)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// lockEverywhere queues within this process first, so that only one of its calls asks the others.
func (a *adapter) lockEverywhere(ctx context.Context, name string) (unlock func(), err error) {
	here, err := a.locks.lock(ctx, name)
	if err != nil || a.options.Lock == nil {
		return here, err
	}
	elsewhere, err := a.options.Lock(ctx, digest("send", a.options.Name, name))
	if err != nil {
		here()
		return nil, fmt.Errorf("nothing was sent to Kanna, since other replicas could not be kept from doing the same: %w", err)
	}
	return func() {
		elsewhere()
		here()
	}, nil
}
