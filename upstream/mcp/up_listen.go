package mcp

import (
	"context"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// listenUp serves a legacy client's standalone stream from subscriptions/listen.
func (a *app) listenUp(ctx context.Context, e *era, from *upstream.Client, to upstream.Receiver) error {
	state := a.bridged.of(from)
	state.countListener(+1)
	defer state.countListener(-1)
	shared := &guarded{to: to}
	defer shared.close()
	h := hop{link: e.link, revision: wire.Modern, from: from}

	current := a.subscribeUp(ctx, h, state.filter(), shared)
	defer func() { current.cancel() }()
	if err := current.await(); err != nil {
		return err
	}
	shared.Streaming()
	for ended := current.ended; ; {
		select {
		case done := <-state.changes:
			// The new subscription opens before the old one closes: a notice may come twice, but none is lost.
			previous := current
			current = a.subscribeUp(ctx, h, state.filter(), shared)
			err := current.await()
			previous.cancel()
			close(done)
			if err != nil {
				return alreadyBegun(err)
			}
			ended = current.ended
		case <-ended:
			if !current.empty {
				return alreadyBegun(current.err)
			}
			ended = nil // the app has nothing to tell, unless the client subscribes to something
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// upSubscription is one subscriptions/listen request.
type upSubscription struct {
	cancel       context.CancelFunc
	acknowledged chan struct{}
	ended        chan struct{} // closed once the fields below are set
	err          error
	empty        bool // the app agreed to nothing
}

func (a *app) subscribeUp(ctx context.Context, h hop, filter wire.Object, to upstream.Receiver) *upSubscription {
	ctx, cancel := context.WithCancel(ctx)
	s := &upSubscription{cancel: cancel, acknowledged: make(chan struct{}), ended: make(chan struct{})}
	acknowledge := sync.OnceFunc(func() { close(s.acknowledged) })
	request := wire.Message{ID: []byte("0"), Method: wire.Listen, Params: a.modernParams(h.from, wire.Object{}.WithObject("notifications", filter)).Bytes()}
	go func() {
		defer close(s.ended)
		s.err = a.exchange(ctx, h, request, receiver{receive: func(m wire.Message) error {
			switch {
			case m.Method == wire.Acknowledged:
				s.empty = len(wire.ObjectOf(m.Params).Object("notifications")) == 0
				acknowledge()
			case m.Error != nil:
				return upstream.ErrNoStream
			case isChangeNotice(m.Method):
				return to.Receive(withSubscription(m, nil))
			}
			return nil
		}})
	}()
	return s
}

func (s *upSubscription) await() error {
	select {
	case <-s.acknowledged:
		return nil
	case <-s.ended:
		return s.err
	}
}
