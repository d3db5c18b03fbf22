package kanna

import (
	"context"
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
