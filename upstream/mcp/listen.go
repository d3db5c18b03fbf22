package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// notificationSource is one stream of an app's, from which Postern serves many subscriptions/listen:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
type notificationSource struct {
	lists         wire.Object    // the list-changed flags that the app offers
	subscriptions *subscriptions // nil if it offers none to resources
	extensions    wire.Object    // what the app has agreed to of the extensions in the filter
	listen        func(context.Context, subscriber, upstream.Receiver) error
}

func (s notificationSource) serve(ctx context.Context, from *upstream.Client, request wire.Message, to upstream.Receiver) error {
	who, wanted := subscriber{from.Caller, rand.Text()}, wire.ObjectOf(request.Params).Object("notifications")
	agreed := s.lists.WithoutFunc(func(flag []byte) bool { return !wanted.True(string(flag)) || !s.lists.True(string(flag)) })
	agreed = slices.Concat(agreed, s.extensions)
	var uris []string
	if s.subscriptions != nil {
		defer s.subscriptions.removeAll(who)
		for _, uri := range wire.Texts(wanted.Get("resourceSubscriptions")) {
			if _, err := s.subscriptions.add(ctx, who, uri); err != nil {
				return err
			}
		}
		if uris = s.subscriptions.of(who); len(uris) > 0 {
			agreed = agreed.With("resourceSubscriptions", wire.Strings(uris))
		}
	}
	acknowledge := sync.OnceFunc(func() {
		params := wire.Object{}.With("notifications", agreed.Bytes())
		_ = to.Receive(withSubscription(wire.Message{Method: wire.Acknowledged, Params: params.Bytes()}, request.ID)) // a client that is gone also ends ctx
	})
	return s.listen(ctx, who, receiver{streaming: acknowledge, receive: func(m wire.Message) error {
		acknowledge()
		if agreed.True(wire.ListChanges[m.Method]) || concerns(m, uris) {
			return to.Receive(withSubscription(m, request.ID))
		}
		return nil
	}})
}

// serveListen serves subscriptions/listen from the session's standalone stream and resources/subscribe.
func (s *session) serveListen(ctx context.Context, from *upstream.Client, request wire.Message, to upstream.Receiver) error {
	source := notificationSource{listen: func(ctx context.Context, _ subscriber, to upstream.Receiver) error { return s.listen(ctx, to) }}
	switch _, err := s.openStream(ctx); {
	case errors.Is(err, upstream.ErrNoStream):
		source.listen = listenToNothing
	case err != nil:
		return err
	default:
		for _, list := range []string{"tools", "prompts", "resources"} {
			source.lists = source.lists.With(list+"ListChanged", wire.ObjectOf(s.offers(list)).Get("listChanged"))
		}
		if wire.ObjectOf(s.offers("resources")).True("subscribe") {
			source.subscriptions = s.subscriptions
		}
	}
	return source.serve(ctx, from, request, to)
}

func listenToNothing(ctx context.Context, _ subscriber, to upstream.Receiver) error {
	to.Streaming()
	<-ctx.Done()
	return context.Cause(ctx)
}

// allLists is the filter for changes to every list.
func allLists() (filter wire.Object) {
	for _, flag := range wire.ListChanges {
		filter = filter.With(flag, wire.True)
	}
	return filter
}
