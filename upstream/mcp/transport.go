package mcp

import (
	"bytes"
	"context"
	"errors"
	"strconv"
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
	cookies   string   // those that came with the session, if Postern has seen none since
	pooled    *session // nil unless Postern opened the session
}

// exchange sends a message in the app's own era, and passes on what comes back.
func (a *app) exchange(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	switch {
	case message.Method == wire.ListTools:
		return a.listTools(ctx, dest, message, to)
	case message.Method != wire.CallTool:
		return a.roundTrip(ctx, dest, message, to)
	case wire.IsModern(dest.revision):
		return a.callModernTool(ctx, dest, message, to)
	default:
		return a.callLegacyTool(ctx, dest, message, to)
	}
}

// roundTrip sends a message under an id of Postern's own, since callers may
// share the app's space of ids, and restores the client's id in what comes back.
func (a *app) roundTrip(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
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
		if message.Method == wire.Initialize && (m.Error != nil || wire.IsModern(wire.ObjectOf(m.Result).String("protocolVersion"))) {
			return &rejection{response: m} // the app may have become modern
		}
		return to.Receive(m)
	}})
	if rejected, ok := errors.AsType[*rejection](err); ok {
		rejected.handshake = message.Method == wire.Initialize
	}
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

// isExtensionNotification reports whether a client's message is a notification
// that Postern does not know. Those that it knows are about a session or a request.
func isExtensionNotification(m wire.Message) bool {
	switch m.Method {
	case "", wire.Initialized, wire.Cancelled, wire.Progress, wire.RootsChanged, wire.TaskStatus:
		return false
	}
	return m.ID == nil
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

// idKey makes equal the spellings of one of Postern's ids, which are whole
// numbers. Apps echo 7 as "7" or 7.0, and the official client takes those.
func idKey(id []byte) string {
	if bytes.ContainsAny(id, `".eE`) {
		if number, err := strconv.ParseFloat(string(bytes.Trim(id, `" `)), 64); err == nil {
			return strconv.FormatFloat(number, 'f', -1, 64)
		}
	}
	return string(id)
}

// isAnonymousError reports whether a message is an error that names no request.
func isAnonymousError(m wire.Message) bool {
	return m.Error != nil && (m.ID == nil || wire.IsNull(m.ID))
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
