package mcp

import (
	"context"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const maxLegacyClients = 16384

type clientKey struct{ caller, key string }

type questionID struct {
	clientKey
	id string
}

func keyOf(from *upstream.Client) clientKey { return clientKey{from.Caller, from.Key} }

// legacyClients remembers what legacy clients have set up in their sessions. A modern
// app keeps no session, and a legacy one may lose it without the client being told.
type legacyClients struct {
	states    *lru.Cache[clientKey, *clientState]
	questions sync.Map // questionID to chan wire.Message; one for each call in flight at most
}

func newLegacyClients() *legacyClients {
	states, _ := lru.New[clientKey, *clientState](maxLegacyClients) // fails only for a size below one
	return &legacyClients{states: states}
}

func (c *legacyClients) of(from *upstream.Client) *clientState {
	fresh := &clientState{changes: make(chan chan struct{})}
	if known, found, _ := c.states.PeekOrAdd(keyOf(from), fresh); found {
		return known
	}
	return fresh
}

func (c *legacyClients) forget(from *upstream.Client) { c.states.Remove(keyOf(from)) }

func (c *legacyClients) logLevel(from *upstream.Client) string {
	state, found := c.states.Get(keyOf(from))
	if !found {
		return ""
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	return state.logLevel
}

func (c *legacyClients) ask(ctx context.Context, from *upstream.Client, question wire.Message, to upstream.Receiver) (wire.Message, error) {
	id, answer := questionID{keyOf(from), string(question.ID)}, make(chan wire.Message, 1)
	c.questions.Store(id, answer)
	defer c.questions.Delete(id)
	if err := to.Receive(question); err != nil {
		return wire.Message{}, err
	}
	select {
	case m := <-answer:
		return m, nil
	case <-ctx.Done():
		return wire.Message{}, context.Cause(ctx)
	}
}

func (c *legacyClients) answer(from *upstream.Client, m wire.Message) {
	if waiting, found := c.questions.LoadAndDelete(questionID{keyOf(from), string(m.ID)}); found {
		waiting.(chan wire.Message) <- m
	}
}

type clientState struct {
	// changes asks the client's listener to subscribe anew, and to close the channel once it has.
	changes chan chan struct{}

	mu        sync.Mutex
	logLevel  string
	uris      []string
	listeners int
}

func (s *clientState) setLogLevel(level string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logLevel = level
}

func (s *clientState) subscribe(ctx context.Context, uri string, wanted bool) *wire.Error {
	s.mu.Lock()
	s.uris = slices.DeleteFunc(s.uris, func(other string) bool { return other == uri })
	full := len(s.uris) >= maxSubscriptions || len(uri) > maxURIBytes
	if wanted && !full {
		s.uris = append(s.uris, uri)
	}
	listening := s.listeners > 0
	s.mu.Unlock()
	if wanted && full {
		return tooManySubscriptions()
	}
	if listening {
		// Answer only once the subscription holds, so that no change after the answer is missed.
		done, timeout := make(chan struct{}), time.After(cleanupTimeout)
		select {
		case s.changes <- done:
			select {
			case <-done:
			case <-timeout:
			}
		case <-timeout:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *clientState) countListener(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners += change
}

// filter is the client's subscriptions as subscriptions/listen takes them.
func (s *clientState) filter() wire.Object {
	filter := allLists()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.uris) > 0 {
		filter = filter.With("resourceSubscriptions", wire.Strings(s.uris))
	}
	return filter
}
