package mcp

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// mailboxSize is how many messages may wait for one slow client. Beyond it
// notifications are dropped, so that it cannot hold up everyone else.
const mailboxSize = 256

// multiplexer runs many requests over one connection that carries messages both
// ways: a child's pipes, or a session of the old HTTP+SSE transport.
type multiplexer struct {
	write func(context.Context, wire.Message) error
	// unsolicited takes what belongs to no request in flight. It must not block.
	unsolicited func(wire.Message)

	life context.Context // ends with the connection; its cause says why
	fail context.CancelCauseFunc

	mu      sync.Mutex
	pending map[string]*mailbox // by request id
}

func newMultiplexer(write func(context.Context, wire.Message) error, unsolicited func(wire.Message)) *multiplexer {
	x := &multiplexer{write: write, unsolicited: unsolicited, pending: map[string]*mailbox{}}
	x.life, x.fail = context.WithCancelCause(context.Background())
	return x
}

// mailbox queues messages for one receiver.
type mailbox struct {
	arrived chan struct{}
	called  time.Time // when its request was sent; zero for a subscription

	mu      sync.Mutex
	queue   []wire.Message
	failed  error
	suspect *time.Timer
}

func newMailbox() *mailbox { return &mailbox{arrived: make(chan struct{}, 1)} }

func (b *mailbox) put(m wire.Message, failed error) {
	b.mu.Lock()
	if b.suspect != nil {
		b.suspect.Stop()
	}
	if failed != nil {
		b.failed = failed
	} else if len(b.queue) < mailboxSize || wire.IsResponse(m) && !wire.IsResponse(b.queue[len(b.queue)-1]) {
		b.queue = append(b.queue, m)
	}
	b.mu.Unlock()
	select {
	case b.arrived <- struct{}{}:
	default:
	}
}

// failUnlessHeard fails the request unless a message for it comes in time.
func (b *mailbox) failUnlessHeard(within time.Duration, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.suspect == nil {
		b.suspect = time.AfterFunc(within, func() { b.put(wire.Message{}, cause) })
	}
	b.suspect.Reset(within)
}

// deliver passes on messages until a response has gone, or ctx or the connection ends.
func (b *mailbox) deliver(ctx, connection context.Context, receive func(wire.Message) error) error {
	for {
		var ended error
		select {
		case <-b.arrived:
		case <-connection.Done():
			ended = context.Cause(connection) // what came before the end still counts
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		b.mu.Lock()
		queue, failed := b.queue, b.failed
		b.queue = nil
		b.mu.Unlock()
		for _, m := range queue {
			if err := receive(m); err != nil || wire.IsResponse(m) {
				return err
			}
		}
		if failed != nil {
			return failed
		}
		if ended != nil {
			return ended
		}
	}
}

// send takes a message whose id is unique on this connection. The id also
// stands in for its progress token, which is only unique to its client.
func (x *multiplexer) send(ctx context.Context, message wire.Message, to upstream.Receiver) error {
	if x.life.Err() != nil {
		return notSent(context.Cause(x.life))
	}
	if !wire.IsRequest(message) {
		return x.write(ctx, message)
	}
	token := progressToken(message)
	if token != nil {
		message.Params = wire.WithMeta(wire.ObjectOf(message.Params), wire.MetaProgress, message.ID).Bytes()
	}
	box, id := newMailbox(), string(message.ID)
	if message.Method != wire.Listen {
		box.called = time.Now()
	}
	x.mu.Lock()
	x.pending[id] = box
	x.mu.Unlock()
	defer func() {
		x.mu.Lock()
		delete(x.pending, id)
		x.mu.Unlock()
	}()
	if err := x.write(ctx, message); err != nil {
		return err
	}
	return box.deliver(ctx, x.life, func(m wire.Message) error {
		if m.Method == wire.Progress {
			if token == nil {
				return nil
			}
			m.Params = wire.ObjectOf(m.Params).With(wire.MetaProgress, token).Bytes()
		}
		return to.Receive(m)
	})
}

// route takes one message from the app.
func (x *multiplexer) route(m wire.Message) {
	owner := m.ID
	if !wire.IsResponse(m) {
		params := wire.ObjectOf(m.Params)
		if owner = params.Object("_meta").Get(wire.MetaSubscription); m.Method == wire.Progress {
			owner = params.Get(wire.MetaProgress)
		}
	}
	x.mu.Lock()
	box := x.pending[string(owner)]
	x.mu.Unlock()
	switch {
	case box != nil && !wire.IsRequest(m):
		box.put(m, nil)
	case !wire.IsResponse(m) && m.Method != wire.Progress:
		x.unsolicited(m)
	}
}

// anyPending returns the mailbox of some request in flight, or nil.
func (x *multiplexer) anyPending() *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, box := range x.pending {
		return box
	}
	return nil
}

// latestCalls returns the calls in flight that were sent within the window, or the only one.
func (x *multiplexer) latestCalls(window time.Duration) []*mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	calls := slices.DeleteFunc(slices.Collect(maps.Values(x.pending)), func(box *mailbox) bool { return box.called.IsZero() })
	if len(calls) == 1 {
		return calls
	}
	return slices.DeleteFunc(calls, func(box *mailbox) bool { return time.Since(box.called) > window })
}

// failPending fails the request that an unreadable message was meant for. If
// that cannot be told, it reports false.
func (x *multiplexer) failPending(data []byte, cause error) bool {
	x.mu.Lock()
	box := x.pending[string(wire.GuessID(data))]
	x.mu.Unlock()
	if box != nil {
		box.put(wire.Message{}, cause)
	}
	return box != nil
}
