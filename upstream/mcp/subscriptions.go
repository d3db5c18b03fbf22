package mcp

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	maxSubscriptions       = 1000    // of one subscriber
	maxSharedSubscriptions = 100_000 // of all who share a session with the app
	maxURIBytes            = 8192
)

// asker makes requests of Postern's own in one session with a legacy app.
type asker interface {
	ask(ctx context.Context, method string, params wire.Object) (wire.Message, error)
}

// subscriptions lets several subscribers share a legacy session. The app is
// told to stop only when the last of them has left a resource.
// https://modelcontextprotocol.io/specification/2025-11-25/server/resources#subscriptions
type subscriptions struct {
	changing sync.Mutex // held while the app is told of a change

	mu     sync.Mutex
	uris   map[any][]string // by subscriber
	counts map[string]int   // of subscribers, by URI
	total  int
}

// add returns the app's response, or a refusal of its own.
func (s *subscriptions) add(ctx context.Context, app asker, subscriber any, uri string) (wire.Message, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if len(s.uris[subscriber]) >= maxSubscriptions || s.total >= maxSharedSubscriptions || len(uri) > maxURIBytes {
		return tooManySubscriptions().Response(nil), nil
	}
	response, err := app.ask(ctx, wire.Subscribe, uriParams(uri))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uris == nil {
		s.uris, s.counts = map[any][]string{}, map[string]int{}
	}
	if response.Result != nil && !slices.Contains(s.uris[subscriber], uri) {
		s.uris[subscriber] = append(s.uris[subscriber], uri)
		s.counts[uri]++
		s.total++
	}
	return response, err
}

func (s *subscriptions) remove(ctx context.Context, app asker, subscriber any, uri string) {
	s.changing.Lock()
	defer s.changing.Unlock()
	at := slices.Index(s.uris[subscriber], uri)
	if at < 0 {
		return
	}
	s.mu.Lock()
	if s.uris[subscriber] = slices.Delete(s.uris[subscriber], at, at+1); len(s.uris[subscriber]) == 0 {
		delete(s.uris, subscriber)
	}
	s.mu.Unlock()
	s.total--
	if s.counts[uri]--; s.counts[uri] == 0 {
		delete(s.counts, uri)
		_, _ = app.ask(ctx, wire.Unsubscribe, uriParams(uri)) // unwanted notifications are dropped anyway
	}
}

func (s *subscriptions) removeAll(ctx context.Context, app asker, subscriber any) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	for _, uri := range s.of(subscriber) {
		s.remove(ctx, app, subscriber, uri)
	}
}

func (s *subscriptions) of(subscriber any) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.uris[subscriber])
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

func uriParams(uri string) wire.Object { return wire.Object{}.With("uri", wire.Quote(uri)) }

func tooManySubscriptions() *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "A session may subscribe to %d resources, with URIs of up to %d bytes.", maxSubscriptions, maxURIBytes)
}
