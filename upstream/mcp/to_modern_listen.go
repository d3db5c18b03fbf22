package mcp

import (
	"context"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// listenToModern serves a legacy client's standalone stream from subscriptions/listen:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
func (a *app) listenToModern(ctx context.Context, e *era, from *upstream.Client, to upstream.Receiver) error {
	state := a.clients.of(from)
	state.countListener(+1)
	defer state.countListener(-1)
	shared := &lockedReceiver{to: to}
	defer shared.close()
	dest := target{transport: e.transport, revision: wire.Modern, from: from}

	current := a.openSubscription(ctx, dest, state.filter(), shared)
	defer func() { current.cancel() }()
	if err := current.await(); err != nil {
		return err
	}
	shared.Streaming()
	for ended := current.ended; ; {
		select {
		case done := <-state.changes:
			// The new subscription opens before the old one closes: a notification may come twice, but none is lost.
			previous := current
			current = a.openSubscription(ctx, dest, state.filter(), shared)
			err := current.await()
			previous.cancel()
			close(done)
			if err != nil {
				return afterStart(err)
			}
			ended = current.ended
		case <-ended:
			if !current.empty {
				return afterStart(current.err)
			}
			ended = nil // the app has nothing to tell, unless the client subscribes to something
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// subscription is one subscriptions/listen request.
type subscription struct {
	cancel       context.CancelFunc
	acknowledged chan struct{}
	ended        chan struct{} // closed once the fields below are set
	err          error
	empty        bool // the app agreed to nothing
}

func (a *app) openSubscription(ctx context.Context, dest target, filter wire.Object, to upstream.Receiver) *subscription {
	ctx, cancel := context.WithCancel(ctx)
	s := &subscription{cancel: cancel, acknowledged: make(chan struct{}), ended: make(chan struct{})}
	acknowledge := sync.OnceFunc(func() { close(s.acknowledged) })
	request := wire.Message{ID: []byte("0"), Method: wire.Listen, Params: a.modernParams(dest.from, wire.Object{}.WithObject("notifications", filter)).Bytes()}
	go func() {
		defer close(s.ended)
		s.err = a.exchange(ctx, dest, request, receiver{receive: func(m wire.Message) error {
			switch {
			case m.Method == wire.Acknowledged:
				s.empty = len(wire.ObjectOf(m.Params).Object("notifications")) == 0
				acknowledge()
			case m.Error != nil:
				return upstream.ErrNoStream
			case isChangeNotification(m.Method):
				return to.Receive(withSubscription(m, nil))
			}
			return nil
		}})
	}()
	return s
}

func (s *subscription) await() error {
	select {
	case <-s.acknowledged:
		return nil
	case <-s.ended:
		return s.err
	}
}
