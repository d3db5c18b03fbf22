package mcp

import (
	"context"
	"errors"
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

// duplex runs many requests over one connection that carries messages both
// ways: a child's pipes, or a session of the old HTTP+SSE transport.
type duplex struct {
	write func(context.Context, wire.Message) error
	// stray takes what belongs to no request in flight. It must not block.
	stray func(wire.Message)

	life context.Context // its cause says why the connection ended
	fail context.CancelCauseFunc

	mu      sync.Mutex
	pending map[string]*mailbox // by request id
}

func newDuplex(write func(context.Context, wire.Message) error, stray func(wire.Message)) *duplex {
	d := &duplex{write: write, stray: stray, pending: map[string]*mailbox{}}
	d.life, d.fail = context.WithCancelCause(context.Background())
	return d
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
func (d *duplex) send(ctx context.Context, message wire.Message, to upstream.Receiver) error {
	if d.life.Err() != nil {
		return notSent(context.Cause(d.life))
	}
	if !wire.IsRequest(message) {
		return d.write(ctx, message)
	}
	token := progressToken(message)
	if token != nil {
		message.Params = wire.WithMeta(wire.ObjectOf(message.Params), wire.MetaProgress, message.ID).Bytes()
	}
	box, id := newMailbox(), string(message.ID)
	if message.Method != wire.Listen {
		box.called = time.Now()
	}
	d.mu.Lock()
	d.pending[id] = box
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		delete(d.pending, id)
		d.mu.Unlock()
	}()
	if err := d.write(ctx, message); err != nil {
		return err
	}
	return box.deliver(ctx, d.life, func(m wire.Message) error {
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
func (d *duplex) route(m wire.Message) {
	owner := m.ID
	if !wire.IsResponse(m) {
		params := wire.ObjectOf(m.Params)
		if owner = params.Object("_meta").Get(wire.MetaSubscription); m.Method == wire.Progress {
			owner = params.Get(wire.MetaProgress)
		}
	}
	d.mu.Lock()
	box := d.pending[string(owner)]
	d.mu.Unlock()
	switch {
	case box != nil && !wire.IsRequest(m):
		box.put(m, nil)
	case !wire.IsResponse(m) && m.Method != wire.Progress:
		d.stray(m)
	}
}

// anyPending returns the mailbox of some request in flight, or nil.
func (d *duplex) anyPending() *mailbox {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, box := range d.pending {
		return box
	}
	return nil
}

// latestCalls returns the calls in flight that were sent within the window, or the only one.
func (d *duplex) latestCalls(window time.Duration) []*mailbox {
	d.mu.Lock()
	defer d.mu.Unlock()
	calls := slices.DeleteFunc(slices.Collect(maps.Values(d.pending)), func(box *mailbox) bool { return box.called.IsZero() })
	if len(calls) == 1 {
		return calls
	}
	return slices.DeleteFunc(calls, func(box *mailbox) bool { return time.Since(box.called) > window })
}

// failPending fails the request that an unreadable message was meant for. If
// that cannot be told, it reports false.
func (d *duplex) failPending(data []byte, cause error) bool {
	d.mu.Lock()
	box := d.pending[string(wire.GuessID(data))]
	d.mu.Unlock()
	if box != nil {
		box.put(wire.Message{}, cause)
	}
	return box != nil
}

var errClosed = errors.New("Postern closed the connection to it") //nolint:staticcheck // a name
