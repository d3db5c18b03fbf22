package mcp

import (
	"context"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
)

// So many messages, or bytes of them, may wait for one slow client. Beyond that
// notifications are dropped, so that it cannot delay everyone else.
const (
	mailboxSize  = 256
	mailboxBytes = 4 << 20
)

// mailbox queues the messages of a shared connection for one receiver.
type mailbox struct {
	request       context.Context // of the request that it has the response to, if any
	connection    context.Context // its end ends the delivery
	progressToken []byte          // as the client wrote it
	listens       bool            // its request is a subscriptions/listen
	arrived       chan struct{}

	mu     sync.Mutex
	queue  []wire.Message
	bytes  int // in the queue
	failed error
}

func newMailbox() *mailbox { return &mailbox{arrived: make(chan struct{}, 1)} }

func (b *mailbox) put(m wire.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) < mailboxSize && b.bytes < mailboxBytes || wire.IsResponse(m) && !wire.IsResponse(b.queue[len(b.queue)-1]) {
		b.queue, b.bytes = append(b.queue, m), b.bytes+wire.Size(m)
	}
	b.wake()
}

func (b *mailbox) fail(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed = cause
	b.wake()
}

func (b *mailbox) wake() {
	select {
	case b.arrived <- struct{}{}:
	default:
	}
}

// deliver passes on messages until a response has gone, or ctx or the connection ends.
func (b *mailbox) deliver(ctx context.Context, receive func(wire.Message) error) error {
	for {
		var ended error
		select {
		case <-b.arrived:
		case <-b.connection.Done():
			ended = context.Cause(b.connection) // what came before the end still counts
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		b.mu.Lock()
		queue, failed := b.queue, b.failed
		b.queue, b.bytes = nil, 0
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
