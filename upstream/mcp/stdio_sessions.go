package mcp

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// virtualSessions makes a legacy process, which has one session, look as if each
// client had its own. A modern process uses only its listeners and subscriptions.
type virtualSessions struct {
	process          *process
	initializeResult wire.Object // its answer to Postern's initialize

	subscriptions *subscriptions
	tasks         *childTasks

	mu        sync.Mutex
	listeners map[*mailbox]subscriber
}

func newVirtualSessions(p *process) *virtualSessions {
	s := &virtualSessions{process: p, listeners: map[*mailbox]subscriber{}}
	s.tasks = newChildTasks(p, s.tell)
	s.subscriptions = newSubscriptions(func(ctx context.Context, method string, params wire.Object) (wire.Message, error) {
		if p.modern {
			return p.topics.ask(ctx, method, params)
		}
		return p.ask(ctx, method, params)
	})
	return s
}

func subscriberOf(dest target) subscriber { return subscriber{dest.from.Caller, dest.session} }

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
		response, err := s.subscriptions.add(ctx, subscriberOf(dest), wire.ObjectOf(message.Params).String("uri"))
		if err != nil {
			return err
		}
		response.ID = message.ID
		return to.Receive(response)
	case message.Method == wire.Unsubscribe:
		s.subscriptions.remove(ctx, subscriberOf(dest), wire.ObjectOf(message.Params).String("uri"))
		return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
	case wire.IsResponse(message), isTaskMethod(message.Method), message.Method == wire.CallTool && wire.ObjectOf(message.Params).Value("task") != nil:
		return s.tasks.send(ctx, subscriberOf(dest), message, to)
	case wire.IsRequest(message), message.Method == wire.Cancelled, isExtensionNotification(message):
		return s.process.send(ctx, message, to)
	}
	return nil
}

func (s *virtualSessions) listen(ctx context.Context, who subscriber, to upstream.Receiver) error {
	box := newMailbox()
	box.connection = s.process.life
	s.mu.Lock()
	s.listeners[box] = who
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.listeners, box)
		s.mu.Unlock()
	}()
	to.Streaming()
	return box.deliver(ctx, to.Receive)
}

// notify tells every listener of a changed list, and only subscribers of a changed resource.
func (s *virtualSessions) notify(m wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for box, who := range s.listeners {
		if m.Method != wire.ResourceUpdated || concerns(m, s.subscriptions.of(who)) {
			box.put(m)
		}
	}
}

// tell puts a message on one of a session's streams, and reports whether there was any.
func (s *virtualSessions) tell(who subscriber, m wire.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for box, listener := range s.listeners {
		if listener == who {
			box.put(m)
			return true
		}
	}
	return false
}

// endStreams makes every client listen anew.
func (s *virtualSessions) endStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for box := range s.listeners {
		box.fail(errStreamEnded)
	}
}
