package mcp

import (
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// receiver makes a Receiver of functions, any of which may be nil.
type receiver struct {
	session   func(string)
	streaming func()
	receive   func(wire.Message) error
}

var discard upstream.Receiver = receiver{}

func (r receiver) Session(id string) {
	if r.session != nil {
		r.session(id)
	}
}

func (r receiver) Streaming() {
	if r.streaming != nil {
		r.streaming()
	}
}

func (r receiver) Receive(m wire.Message) error {
	if r.receive == nil {
		return nil
	}
	return r.receive(m)
}

// intercept returns a Receiver that shows the response to a function, in place of passing it on.
func intercept(to upstream.Receiver, respond func(wire.Message) error) upstream.Receiver {
	return receiver{session: to.Session, streaming: to.Streaming, receive: func(m wire.Message) error {
		if wire.IsResponse(m) {
			return respond(m)
		}
		return to.Receive(m)
	}}
}

// lockedReceiver lets several goroutines share a Receiver, until it is closed.
type lockedReceiver struct {
	mu sync.Mutex
	to upstream.Receiver
}

func (r *lockedReceiver) Session(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to.Session(id)
}

func (r *lockedReceiver) Streaming() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to.Streaming()
}

func (r *lockedReceiver) Receive(m wire.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.to.Receive(m)
}

func (r *lockedReceiver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to = discard
}
