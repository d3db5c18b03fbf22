package mcp

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// multiplexer runs many requests over one connection that carries messages both
// ways: a child's pipes, or a session of the old HTTP+SSE transport.
type multiplexer struct {
	write func(context.Context, wire.Message) error
	// unsolicited takes what belongs to no request in flight. It must not block.
	unsolicited func(wire.Message)

	life context.Context // ends with the connection; its cause says why
	fail context.CancelCauseFunc
	// paused says that the connection is not being read, so that its silence is not the app's.
	paused atomic.Bool

	mu      sync.Mutex
	pending map[string]*mailbox // by request id
}

func newMultiplexer(write func(context.Context, wire.Message) error, unsolicited func(wire.Message)) *multiplexer {
	x := &multiplexer{write: write, unsolicited: unsolicited, pending: map[string]*mailbox{}}
	x.life, x.fail = context.WithCancelCause(context.Background())
	return x
}

// send takes a message whose id is unique on this connection. The id also
// stands in for its progress token, which is only unique to its client.
func (x *multiplexer) send(ctx context.Context, message wire.Message, to upstream.Receiver) error {
	return x.sendVia(ctx, message, newMailbox(), to)
}

// sendVia is like send, with a mailbox in which others may put messages too.
func (x *multiplexer) sendVia(ctx context.Context, message wire.Message, box *mailbox, to upstream.Receiver) error {
	if x.life.Err() != nil {
		return notSent(context.Cause(x.life))
	}
	if !wire.IsRequest(message) {
		return x.write(ctx, message)
	}
	if box.progressToken = progressToken(message); box.progressToken != nil {
		message.Params = wire.WithMeta(wire.ObjectOf(message.Params), wire.MetaProgress, message.ID).Bytes()
	}
	box.listens = message.Method == wire.Listen
	x.expect(ctx, message.ID, box)
	defer x.forget(message.ID)
	if err := x.write(ctx, message); err != nil {
		return err
	}
	return box.deliver(ctx, to.Receive)
}

func (x *multiplexer) expect(ctx context.Context, id []byte, box *mailbox) *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	box.request, box.connection, x.pending[string(id)] = ctx, x.life, box
	return box
}

func (x *multiplexer) forget(id []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.pending, string(id))
}

func (x *multiplexer) mailboxOf(id []byte) *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.pending[idKey(id)]
}

// route takes one message from the app, and its memory.
func (x *multiplexer) route(m wire.Message, lease budget.Lease) {
	if wire.IsResponse(m) {
		x.respond(m, lease)
		return
	}
	defer lease.Release() // a mailbox bounds these itself
	params := wire.ObjectOf(m.Params)
	owner := params.Object("_meta").Get(wire.MetaSubscription)
	if m.Method == wire.Progress {
		owner = params.Get(wire.MetaProgress)
	}
	switch box := x.mailboxOf(owner); {
	case box == nil || wire.IsRequest(m):
		x.unsolicited(m)
	case m.Method != wire.Progress:
		box.put(m)
	case box.progressToken != nil:
		box.put(withProgressToken(m, box.progressToken))
	}
}

// respond waits until the request's caller has room for its response.
func (x *multiplexer) respond(response wire.Message, lease budget.Lease) {
	box := x.mailboxOf(response.ID)
	if box == nil {
		lease.Release()
		return
	}
	x.paused.Store(true)
	defer x.paused.Store(false)
	if err := lease.MoveTo(box.request, func() bool { return x.servesOthersThan(budget.From(box.request).Caller()) }); err != nil {
		box.fail(err)
	} else {
		box.put(response)
	}
}

// servesOthersThan reports whether another caller waits for a response.
func (x *multiplexer) servesOthersThan(caller string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, box := range x.pending {
		if other := budget.From(box.request).Caller(); !box.listens && other != "" && other != caller {
			return true
		}
	}
	return false
}

func withProgressToken(progress wire.Message, token []byte) wire.Message {
	progress.Params = wire.ObjectOf(progress.Params).With(wire.MetaProgress, token).Bytes()
	return progress
}

// anyCall returns the mailbox of some request that waits for its response, or nil.
func (x *multiplexer) anyCall() *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, box := range x.pending {
		if !box.listens {
			return box
		}
	}
	return nil
}

// failPending fails the request whose response is unreadable. For any other data it reports false.
func (x *multiplexer) failPending(data []byte, cause error) bool {
	box := x.mailboxOf(wire.GuessID(data))
	if box != nil {
		box.fail(cause)
	}
	return box != nil
}
