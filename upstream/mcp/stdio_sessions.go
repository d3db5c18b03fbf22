package mcp

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// virtualSessions makes a legacy process, which has one session, look as if each client had its own.
type virtualSessions struct {
	process          *process
	initializeResult wire.Object // its answer to Postern's initialize

	subscriptions subscriptions // by session

	mu        sync.Mutex
	listeners map[*mailbox]string // to the session
}

func newVirtualSessions(p *process) *virtualSessions {
	return &virtualSessions{process: p, listeners: map[*mailbox]string{}}
}

func (s *virtualSessions) send(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	switch {
	case message.Method == wire.Initialize:
		to.Session(rand.Text())
		revision := min(wire.LegacyRevision(wire.ObjectOf(message.Params).String("protocolVersion")), wire.LegacyRevision(s.initializeResult.String("protocolVersion")))
		return to.Receive(wire.Message{ID: message.ID, Result: s.initializeResult.With("protocolVersion", wire.Quote(revision)).Bytes()})
	case message.Method == wire.SetLevel:
		// The level would be everyone's, and its log messages reach no client.
		return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
	case message.Method == wire.Subscribe:
		response, err := s.subscriptions.add(ctx, s.process, dest.session, wire.ObjectOf(message.Params).String("uri"))
		if err != nil {
			return err
		}
		response.ID = message.ID
		return to.Receive(response)
	case message.Method == wire.Unsubscribe:
		s.subscriptions.remove(ctx, s.process, dest.session, wire.ObjectOf(message.Params).String("uri"))
		return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
	case wire.IsRequest(message), message.Method == wire.Cancelled:
		return s.process.send(ctx, message, to)
	}
	return nil
}

func (s *virtualSessions) listen(ctx context.Context, dest target, to upstream.Receiver) error {
	box := newMailbox()
	s.mu.Lock()
	s.listeners[box] = dest.session
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.listeners, box)
		s.mu.Unlock()
	}()
	to.Streaming()
	return box.deliver(ctx, s.process.life, to.Receive)
}

// notify tells every listener of a changed list, and only subscribers of a changed resource.
func (s *virtualSessions) notify(m wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for box, session := range s.listeners {
		if m.Method != wire.ResourceUpdated || concerns(m, s.subscriptions.of(session)) {
			box.put(m, nil)
		}
	}
}
