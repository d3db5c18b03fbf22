package mcp

import (
	"context"
	"errors"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// listen serves subscriptions/listen from the session's standalone stream and resources/subscribe.
func (r *modernRequest) listen(ctx context.Context, wanted wire.Object) error {
	s := r.session
	if _, err := s.openStream(ctx); errors.Is(err, upstream.ErrNoStream) {
		if err := r.acknowledge(nil); err != nil {
			return err
		}
		<-ctx.Done()
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}

	var agreed wire.Object
	for _, list := range []string{"tools", "prompts", "resources"} {
		if flag := list + "ListChanged"; wanted.True(flag) && wire.ObjectOf(s.offers(list)).True("listChanged") {
			agreed = agreed.With(flag, wire.True)
		}
	}
	// The request has ended by the time that its subscriptions are withdrawn.
	defer s.subscriptions.removeAll(s.life, s, r)
	if wire.ObjectOf(s.offers("resources")).True("subscribe") {
		for _, uri := range wire.Texts(wanted.Get("resourceSubscriptions")) {
			if _, err := s.subscriptions.add(ctx, s, r, uri); err != nil {
				return err
			}
		}
	}
	uris := s.subscriptions.of(r)
	if len(uris) > 0 {
		agreed = agreed.With("resourceSubscriptions", wire.Strings(uris))
	}

	acknowledge := sync.OnceFunc(func() { _ = r.acknowledge(agreed) }) // a client that is gone also ends ctx
	return s.listen(ctx, receiver{streaming: acknowledge, receive: func(m wire.Message) error {
		acknowledge()
		if agreed.True(wire.ListChanges[m.Method]) || concerns(m, uris) {
			return r.to.Receive(withSubscription(m, r.request.ID))
		}
		return nil
	}})
}

func (r *modernRequest) acknowledge(agreed wire.Object) error {
	params := wire.Object{}.With("notifications", agreed.Bytes())
	return r.to.Receive(withSubscription(wire.Message{Method: wire.Acknowledged, Params: params.Bytes()}, r.request.ID))
}
