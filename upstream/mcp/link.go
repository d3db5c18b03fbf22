package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// courtesyTimeout bounds messages that nobody waits for, such as a cancellation.
const courtesyTimeout = 3 * time.Second

// link is a transport, made to look like Streamable HTTP: initialize may open
// a session, and each request has a stream of its own.
type link interface {
	send(context.Context, hop, wire.Message, upstream.Receiver) error
	listen(context.Context, hop, upstream.Receiver) error
	end(context.Context, hop) error
	close()
}

// hop addresses one message to the app.
type hop struct {
	link     link
	revision string // what the app is spoken to in
	session  string // the app's id for the session, if any
	from     *upstream.Client
}

// exchange sends a message under an id of Postern's own, since callers may
// share the app's space of ids, and restores the client's id in what comes back.
func (a *app) exchange(ctx context.Context, h hop, message wire.Message, to upstream.Receiver) error {
	if !wire.IsRequest(message) {
		return h.link.send(ctx, h, message, discard)
	}
	restorer := &idRestorer{Receiver: to, clientID: message.ID, listening: message.Method == wire.Listen}
	message.ID = wire.Int(a.lastID.Add(1))
	err := h.link.send(ctx, h, message, restorer)
	if err != nil && !restorer.answered && !wire.IsModern(h.revision) && abandoned(ctx, h.from, err) && message.Method != wire.Initialize {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), courtesyTimeout)
		defer cancel()
		_ = h.link.send(ctx, h, cancellation(message.ID), discard) // nobody is left to tell of a failure
	}
	return err
}

// abandoned reports whether the app should stop working on a request. Hanging
// up cancels a modern request, but not a legacy one.
func abandoned(ctx context.Context, from *upstream.Client, err error) bool {
	if ctx.Err() == nil || errors.Is(err, upstream.ErrNotSent) {
		return false
	}
	return wire.IsModern(from.Revision) || errors.Is(context.Cause(ctx), upstream.ErrCancelled)
}

func cancellation(id []byte) wire.Message {
	return wire.Message{Method: wire.Cancelled, Params: wire.Object{}.With("requestId", id).Bytes()}
}

type idRestorer struct {
	upstream.Receiver
	clientID  []byte
	listening bool
	answered  bool
}

func (r *idRestorer) Receive(m wire.Message) error {
	if wire.IsResponse(m) {
		m.ID, r.answered = r.clientID, true
	}
	if r.listening {
		m = withSubscription(m, r.clientID)
	}
	if !wire.IsResponse(m) {
		// The receiver may answer a question, and that answer's fate is not the call's.
		return alreadyBegun(r.Receiver.Receive(m))
	}
	return r.Receiver.Receive(m)
}

// withSubscription tags a message as part of a subscriptions/listen, or untags it if id is nil.
func withSubscription(m wire.Message, id []byte) wire.Message {
	switch {
	case m.Result != nil:
		m.Result = wire.WithMeta(wire.ObjectOf(m.Result), wire.MetaSubscription, id).Bytes()
	case m.Method != "":
		m.Params = wire.WithMeta(wire.ObjectOf(m.Params), wire.MetaSubscription, id).Bytes()
	}
	return m
}

// answers reports whether a response belongs to the request with the given id.
// An error without an id is the app's refusal of the request as a whole.
func answers(response wire.Message, id []byte) bool {
	return bytes.Equal(response.ID, id) || response.Error != nil && (response.ID == nil || wire.IsNull(response.ID))
}

// ask makes a request of Postern's own, and returns the response and any session that it opened.
func (a *app) ask(ctx context.Context, h hop, method string, params wire.Object) (response wire.Message, session string, err error) {
	err = a.exchange(ctx, h, wire.Message{ID: []byte("0"), Method: method, Params: params.Bytes()}, receiver{
		session: func(id string) { session = id },
		receive: func(m wire.Message) error {
			if wire.IsResponse(m) {
				response = m
			}
			return nil
		},
	})
	return response, session, err
}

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

// guarded lets several goroutines share a Receiver, until it is closed.
type guarded struct {
	mu sync.Mutex
	to upstream.Receiver
}

func (g *guarded) Session(string) {}

func (g *guarded) Streaming() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.to.Streaming()
}

func (g *guarded) Receive(m wire.Message) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.to.Receive(m)
}

func (g *guarded) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.to = discard
}

// unsent marks an error as [upstream.ErrNotSent] without changing its text.
type unsent struct{ error }

func notSent(err error) error         { return unsent{err} }
func (u unsent) Unwrap() error        { return u.error }
func (unsent) Is(target error) bool   { return target == upstream.ErrNotSent }
func unreadable(err error) error      { return fmt.Errorf("its answer cannot be read: %w", err) }
func errorText(m wire.Message) string { return wire.ObjectOf(m.Error).String("message") }
