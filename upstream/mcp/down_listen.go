package mcp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// listen serves subscriptions/listen from the session's standalone stream and resources/subscribe.
func (r *downRound) listen(ctx context.Context, from *upstream.Client, wanted wire.Object) error {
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
	uris, err := s.subscribe(ctx, from, wire.Texts(wanted.Get("resourceSubscriptions")))
	defer s.unsubscribe(from, uris)
	if err != nil {
		return err
	}
	if len(uris) > 0 {
		agreed = agreed.With("resourceSubscriptions", wire.Strings(uris))
	}

	acknowledged := false
	acknowledge := func() {
		if !acknowledged {
			acknowledged = true
			_ = r.acknowledge(agreed) // a client that is gone also ends ctx
		}
	}
	return s.listen(ctx, receiver{streaming: acknowledge, receive: func(m wire.Message) error {
		acknowledge()
		if agreed.True(wire.ListChanges[m.Method]) || concerns(m, uris) {
			return r.to.Receive(withSubscription(m, r.request.ID))
		}
		return nil
	}})
}

func (r *downRound) acknowledge(agreed wire.Object) error {
	params := wire.Object{}.With("notifications", agreed.Bytes())
	return r.to.Receive(withSubscription(wire.Message{Method: wire.Acknowledged, Params: params.Bytes()}, r.request.ID))
}

// concerns reports whether a message tells of a change to one of the resources, or to a part of one.
func concerns(m wire.Message, uris []string) bool {
	if m.Method != wire.ResourceUpdated {
		return false
	}
	changed := wire.ObjectOf(m.Params).String("uri")
	return slices.ContainsFunc(uris, func(uri string) bool {
		return changed == uri || strings.HasPrefix(changed, strings.TrimSuffix(uri, "/")+"/")
	})
}

// subscribe returns the URIs that the app accepted.
func (s *session) subscribe(ctx context.Context, from *upstream.Client, uris []string) (accepted []string, err error) {
	if !wire.ObjectOf(s.offers("resources")).True("subscribe") {
		return nil, nil
	}
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	for _, uri := range uris {
		if s.subscriptions[uri] == 0 {
			response, _, err := s.app.ask(ctx, s.hop(from), wire.Subscribe, uriParams(uri))
			if err != nil {
				return accepted, err
			}
			if response.Error != nil {
				continue
			}
		}
		s.subscriptions[uri]++
		accepted = append(accepted, uri)
	}
	return accepted, nil
}

func (s *session) unsubscribe(from *upstream.Client, uris []string) {
	ctx, cancel := context.WithTimeout(s.life, courtesyTimeout)
	defer cancel()
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	for _, uri := range uris {
		if s.subscriptions[uri]--; s.subscriptions[uri] == 0 {
			delete(s.subscriptions, uri)
			_, _, _ = s.app.ask(ctx, s.hop(from), wire.Unsubscribe, uriParams(uri)) // unwanted notices are dropped anyway
		}
	}
}

func uriParams(uri string) wire.Object { return wire.Object{}.With("uri", wire.Quote(uri)) }
