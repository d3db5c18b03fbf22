package mcp

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	maxSubscriptions       = 1000    // of one subscriber
	maxSharedSubscriptions = 100_000 // of all who share a session with the app; one caller may have half
	maxURIBytes            = 8192
)

// askFunc makes a request of Postern's own in one session with a legacy app.
type askFunc func(ctx context.Context, method string, params wire.Object) (wire.Message, error)

// subscriber is a legacy client's session, or a modern client's subscriptions/listen.
type subscriber struct{ caller, id string }

// subscriptions lets several subscribers share a legacy session. The app is
// told to stop only when the last of them has left a resource.
// https://modelcontextprotocol.io/specification/2025-11-25/server/resources#subscriptions
type subscriptions struct {
	ask      askFunc
	changing *semaphore.Weighted // held while the app is told of a change

	mu       sync.Mutex
	uris     map[subscriber][]string
	byURI    map[string]int
	byCaller map[string]int
	total    int
}

func newSubscriptions(ask askFunc) *subscriptions {
	return &subscriptions{ask: ask, changing: semaphore.NewWeighted(1), uris: map[subscriber][]string{}, byURI: map[string]int{}, byCaller: map[string]int{}}
}

// add returns the app's response, or a refusal of its own.
func (s *subscriptions) add(ctx context.Context, who subscriber, uri string) (wire.Message, error) {
	if err := s.changing.Acquire(ctx, 1); err != nil {
		return wire.Message{}, notSent(context.Cause(ctx))
	}
	defer s.changing.Release(1)
	s.mu.Lock()
	known := slices.Contains(s.uris[who], uri)
	full := len(s.uris[who]) >= maxSubscriptions || s.total >= maxSharedSubscriptions || s.byCaller[who.caller] >= maxSharedSubscriptions/2
	s.mu.Unlock()
	if known {
		return wire.Message{Result: wire.EmptyObject}, nil
	} else if full || len(uri) > maxURIBytes {
		return tooManySubscriptions().Response(nil), nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout) // others wait
	defer cancel()
	response, err := s.ask(ctx, wire.Subscribe, uriParams(uri))
	if response.Result != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.uris[who] = append(s.uris[who], uri)
		s.byURI[uri]++
		s.byCaller[who.caller]++
		s.total++
	}
	return response, err
}

func (s *subscriptions) remove(ctx context.Context, who subscriber, uri string) {
	if s.release(who, uri) {
		_ = s.withdraw(ctx, uri) // if that fails, the resource's notifications are dropped
	}
}

// removeAll does not wait for the app, since the subscriber has left.
func (s *subscriptions) removeAll(who subscriber) {
	uris := slices.DeleteFunc(s.of(who), func(uri string) bool { return !s.release(who, uri) })
	go func() {
		for _, uri := range uris {
			if s.withdraw(context.Background(), uri) != nil {
				return // the app is gone, or hangs
			}
		}
	}()
}

// release reports whether the subscriber had the resource.
func (s *subscriptions) release(who subscriber, uri string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.uris[who], uri)
	if at < 0 {
		return false
	}
	if s.uris[who] = slices.Delete(s.uris[who], at, at+1); len(s.uris[who]) == 0 {
		delete(s.uris, who)
	}
	decrement(s.byURI, uri)
	decrement(s.byCaller, who.caller)
	s.total--
	return true
}

// withdraw unsubscribes at the app, unless somebody still wants the resource.
func (s *subscriptions) withdraw(ctx context.Context, uri string) error {
	if err := s.changing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.changing.Release(1)
	s.mu.Lock()
	wanted := s.byURI[uri] > 0
	s.mu.Unlock()
	if wanted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	_, err := s.ask(ctx, wire.Unsubscribe, uriParams(uri))
	return err
}

func (s *subscriptions) of(who subscriber) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.uris[who])
}

// decrement keeps no count of zero, so that the map does not grow.
func decrement(counts map[string]int, key string) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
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
