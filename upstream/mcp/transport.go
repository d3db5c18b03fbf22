package mcp

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// cleanupTimeout bounds messages that nobody waits for, such as a cancellation.
const cleanupTimeout = 3 * time.Second

// transport carries messages to an app. Each is made to look like Streamable
// HTTP: initialize may open a session, and each request has a stream of its own.
type transport interface {
	send(context.Context, target, wire.Message, upstream.Receiver) error
	listen(context.Context, target, upstream.Receiver) error
	end(context.Context, target) error
	close()
}

// target addresses one message to the app.
type target struct {
	transport transport
	revision  string // the protocol revision to speak
	session   string // the app's id for the session, if any
	from      *upstream.Client
}

// exchange sends a message under an id of Postern's own, since callers may
// share the app's space of ids, and restores the client's id in what comes back.
func (a *app) exchange(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	if !wire.IsRequest(message) {
		return dest.transport.send(ctx, dest, message, discard)
	}
	clientID, answered := message.ID, false
	message.ID = wire.Int(a.lastID.Add(1))
	err := dest.transport.send(ctx, dest, message, receiver{session: to.Session, streaming: to.Streaming, receive: func(m wire.Message) error {
		if message.Method == wire.Listen {
			m = withSubscription(m, clientID)
		}
		if !wire.IsResponse(m) {
			// The receiver may answer a question. If that answer is not sent, the call still was.
			return afterStart(to.Receive(m))
		}
		m.ID, answered = clientID, true
		return to.Receive(m)
	}})
	if err != nil && !answered && !wire.IsModern(dest.revision) && abandoned(ctx, dest.from, err) && message.Method != wire.Initialize {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = dest.transport.send(ctx, dest, cancellation(message.ID), discard) // nobody is left to tell of a failure
	}
	return err
}

// abandoned reports whether the app should stop working on a request. Hanging
// up cancels a modern request, but not a legacy one:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/cancellation
func abandoned(ctx context.Context, from *upstream.Client, err error) bool {
	if ctx.Err() == nil || errors.Is(err, upstream.ErrNotSent) {
		return false
	}
	return wire.IsModern(from.Revision) || errors.Is(context.Cause(ctx), upstream.ErrCancelled)
}

func cancellation(id []byte) wire.Message {
	return wire.Message{Method: wire.Cancelled, Params: wire.Object{}.With("requestId", id).Bytes()}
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
func (a *app) ask(ctx context.Context, dest target, method string, params wire.Object) (response wire.Message, session string, err error) {
	err = a.exchange(ctx, dest, wire.Message{ID: []byte("0"), Method: method, Params: params.Bytes()}, receiver{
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

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
