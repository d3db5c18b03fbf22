package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxResumeWait  = 10 * time.Second
	resumeAttempts = 3
	minResumeWait  = 100 * time.Millisecond
	// After the response a stream should end at once, which frees its connection for the next call.
	drainWait = 50 * time.Millisecond
)

// follow relays a request's event stream. A legacy app may hang up and expect
// to be asked for the rest, which does not run the call again:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#resumability-and-redelivery
func (t *streamableTransport) follow(ctx context.Context, dest target, response httpResponse, id []byte, to upstream.Receiver) error {
	for lastID := ""; ; {
		events := response.events()
		events.LastID = lastID
		err := relayResponse(response, events, id, to)
		if body := response.Body; err == nil {
			timer := time.AfterFunc(drainWait, func() { body.Close() })
			extra, _ := events.Next()
			extra.Lease.Release()
			timer.Stop()
		}
		events.Close()
		response.Body.Close()
		if !errors.Is(err, errCutShort) || events.LastID == "" || wire.IsModern(dest.revision) {
			return err
		}
		lastID = events.LastID
		if response, err = t.resume(ctx, dest, events); err != nil {
			return err
		}
	}
}

func (t *streamableTransport) resume(ctx context.Context, dest target, broken *wire.EventReader) (httpResponse, error) {
	for attempt := range resumeAttempts {
		if err := sleep(ctx, min(max(broken.Retry, minResumeWait, time.Duration(attempt)*time.Second), maxResumeWait)); err != nil {
			return httpResponse{}, err
		}
		response, err := t.get(ctx, dest, broken.LastID)
		if err == nil {
			return response, nil
		} else if errors.Is(err, upstream.ErrSessionLost) || errors.Is(err, upstream.ErrNoStream) {
			break
		}
	}
	return httpResponse{}, errCutShort
}

// nextMessage skips what is no message, such as a heartbeat.
func nextMessage(events *wire.EventReader) (wire.Event, error) {
	for {
		switch event, err := events.Next(); {
		case errors.Is(err, budget.ErrTooLarge):
			return event, unreadable(err)
		case errors.Is(err, io.EOF):
			return event, errCutShort
		case err != nil:
			return event, fmt.Errorf("%w: %w", errCutShort, err)
		case event.IsMessage():
			return event, nil
		default:
			event.Lease.Release()
		}
	}
}

// relayResponse returns nil once it has passed on the response to id.
func relayResponse(response httpResponse, events *wire.EventReader, id []byte, to upstream.Receiver) error {
	var anonymous wire.Message // it is the response, unless a better one follows
	for {
		event, err := nextMessage(events)
		if errors.Is(err, errCutShort) && anonymous.Error != nil {
			return to.Receive(anonymous)
		} else if err != nil {
			return err
		}
		message, err := response.parse(event.Data)
		switch {
		case err != nil:
			if idKey(wire.GuessID(event.Data)) != string(id) {
				err = nil
			}
		case !wire.IsResponse(message):
			err = to.Receive(message)
		case idKey(message.ID) == string(id):
			event.Lease.Keep()
			return to.Receive(message)
		case isAnonymousError(message):
			anonymous = message
		}
		if event.Lease.Release(); err != nil {
			return err
		}
	}
}

func (t *streamableTransport) get(ctx context.Context, dest target, lastEventID string) (httpResponse, error) {
	header := dest.header(acceptEvents)
	if lastEventID != "" {
		header.Set("Last-Event-Id", lastEventID)
	}
	response, err := t.client.do(ctx, dest, httpRequest{method: http.MethodGet, header: header})
	if err != nil || response.StatusCode == http.StatusOK && response.mediaType() == eventsType {
		return response, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusBadRequest {
		// An app with no route for GET says 404 too, so a ping decides whether the session is lost.
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		dest.pooled = nil // the ping must not open the stream that is being opened
		if err := t.send(ctx, dest, wire.Message{ID: []byte("1"), Method: wire.Ping}, discard); errors.Is(err, upstream.ErrSessionLost) {
			return httpResponse{}, err
		}
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return httpResponse{}, response.statusError()
	}
	return httpResponse{}, upstream.ErrNoStream
}

func (t *streamableTransport) listen(ctx context.Context, dest target, to upstream.Receiver) error {
	if dest.session == "" {
		return upstream.ErrNoStream // it could not tell one caller's messages from another's
	}
	stream := newMultiplexer(nil, nil)
	defer stream.fail(errStreamEnded)
	t.streams.LoadOrStore(dest.session, stream)
	defer t.streams.CompareAndDelete(dest.session, stream)
	response, err := t.get(ctx, dest, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	to.Streaming()
	events := response.events()
	defer events.Close()
	events.Account = budget.From(ctx).Sibling
	for {
		event, err := nextMessage(events)
		if err != nil {
			if errors.Is(err, errCutShort) {
				return errStreamEnded
			}
			return err
		}
		message, unreadable := response.parse(event.Data)
		if unreadable == nil && wire.IsResponse(message) {
			stream.route(message, event.Lease)
			continue
		}
		if unreadable == nil {
			err = to.Receive(message)
		}
		if event.Lease.Release(); err != nil {
			return err
		}
	}
}

// standalone returns a session's standalone stream, or nil. Postern opens that of
// a pooled session. For a client's own, it can only wait for the client to do so.
func (t *streamableTransport) standalone(ctx context.Context, dest target, wait time.Duration) *multiplexer {
	if dest.pooled != nil && dest.session != "" {
		_, _ = dest.pooled.openStream(ctx) // a stream that failed is not found below
	}
	for began := time.Now(); ; {
		if stream, open := t.streams.Load(dest.session); open {
			return stream.(*multiplexer)
		}
		if time.Since(began) >= wait || sleep(ctx, minResumeWait) != nil {
			return nil
		}
	}
}

// awaitOnStream serves an app that accepts a request with 202 and answers it on
// the standalone stream. The specification forbids that, and the official client takes it.
func (t *streamableTransport) awaitOnStream(ctx context.Context, dest target, request wire.Message, expected *mailbox, to upstream.Receiver) error {
	t.answersOnStream.Store(true)
	if expected == nil {
		stream := t.standalone(ctx, dest, streamOpenWait)
		if stream == nil {
			return errors.New("it accepted the request, but has no stream on which to answer")
		}
		if wire.Cacheable(request.Method) {
			return t.send(ctx, dest, request, to) // the answer may have come too early, and a read can be repeated
		}
		expected = stream.expect(ctx, request.ID, newMailbox())
		defer stream.forget(request.ID)
	}
	to.Streaming()
	return expected.deliver(ctx, to.Receive)
}
