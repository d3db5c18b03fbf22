package mcp

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// maxSharedSubscriptions bounds the subscriptions of all sessions with one process.
const maxSharedSubscriptions = 100_000

// sharedSessions makes a legacy process, which has one session, look as if each client had its own.
type sharedSessions struct {
	peer     *peer
	greeting wire.Object // its answer to Postern's initialize

	subscribing sync.Mutex // held while the process is told of a change

	mu        sync.Mutex
	listeners map[*mailbox]string // to the session
	uris      map[string][]string // by session
	wanted    map[string]int      // how many sessions subscribe to each URI
	total     int
}

func newSharedSessions(p *peer) *sharedSessions {
	return &sharedSessions{peer: p, listeners: map[*mailbox]string{}, uris: map[string][]string{}, wanted: map[string]int{}}
}

func (s *sharedSessions) send(ctx context.Context, h hop, message wire.Message, to upstream.Receiver) error {
	switch {
	case message.Method == wire.Initialize:
		to.Session(rand.Text())
		revision := min(wire.LegacyRevision(wire.ObjectOf(message.Params).String("protocolVersion")), wire.LegacyRevision(s.greeting.String("protocolVersion")))
		return to.Receive(wire.Message{ID: message.ID, Result: s.greeting.With("protocolVersion", wire.Quote(revision)).Bytes()})
	case message.Method == wire.SetLevel:
		// The level would be everyone's, and its log messages reach no client.
		return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
	case message.Method == wire.Subscribe:
		return s.subscribe(ctx, h.session, message, to)
	case message.Method == wire.Unsubscribe:
		s.unsubscribe(ctx, h.session, wire.ObjectOf(message.Params).String("uri"))
		return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
	case wire.IsRequest(message), message.Method == wire.Cancelled:
		return s.peer.send(ctx, message, to)
	}
	return nil
}

func (s *sharedSessions) subscribe(ctx context.Context, session string, request wire.Message, to upstream.Receiver) error {
	uri := wire.ObjectOf(request.Params).String("uri")
	s.mu.Lock()
	full := len(s.uris[session]) >= maxSubscriptions || s.total >= maxSharedSubscriptions || len(uri) > maxURIBytes
	s.mu.Unlock()
	if full {
		return to.Receive(tooManySubscriptions().Response(request.ID))
	}
	s.subscribing.Lock()
	response, err := s.peer.ask(ctx, wire.Subscribe, uriParams(uri))
	s.mu.Lock()
	if response.Result != nil && !slices.Contains(s.uris[session], uri) {
		s.uris[session] = append(s.uris[session], uri)
		s.wanted[uri]++
		s.total++
	}
	s.mu.Unlock()
	s.subscribing.Unlock()
	if err != nil {
		return err
	}
	response.ID = request.ID
	return to.Receive(response)
}

func (s *sharedSessions) unsubscribe(ctx context.Context, session, uri string) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.mu.Lock()
	at := slices.Index(s.uris[session], uri)
	if at >= 0 {
		if s.uris[session] = slices.Delete(s.uris[session], at, at+1); len(s.uris[session]) == 0 {
			delete(s.uris, session)
		}
		s.total--
		s.wanted[uri]--
	}
	last := at >= 0 && s.wanted[uri] == 0
	if last {
		delete(s.wanted, uri)
	}
	s.mu.Unlock()
	if last {
		_, _ = s.peer.ask(ctx, wire.Unsubscribe, uriParams(uri)) // unwanted notices are dropped anyway
	}
}

func (s *sharedSessions) end(ctx context.Context, h hop) {
	s.mu.Lock()
	uris := slices.Clone(s.uris[h.session])
	s.mu.Unlock()
	for _, uri := range uris {
		s.unsubscribe(ctx, h.session, uri)
	}
}

func (s *sharedSessions) listen(ctx context.Context, h hop, to upstream.Receiver) error {
	box := newMailbox()
	s.mu.Lock()
	s.listeners[box] = h.session
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.listeners, box)
		s.mu.Unlock()
	}()
	to.Streaming()
	return box.deliver(ctx, s.peer.life, to.Receive)
}

// notify tells every listener of a changed list, and only subscribers of a changed resource.
func (s *sharedSessions) notify(m wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for box, session := range s.listeners {
		if m.Method != wire.ResourceUpdated || concerns(m, s.uris[session]) {
			box.put(m, nil)
		}
	}
}
