package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxResumeWait = 10 * time.Second
	minResumeWait = 100 * time.Millisecond
	// After the response a stream should end at once, which frees its connection for the next call.
	drainWait = 50 * time.Millisecond
)

var (
	acceptBoth   = []string{jsonType + ", " + eventsType}
	acceptEvents = []string{eventsType}
	contentJSON  = []string{jsonType}
	userAgent    = []string{"postern"}
)

// streamableTransport speaks Streamable HTTP, in either era:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#streamable-http
type streamableTransport struct{ client *httpClient }

func (dest target) header(accept []string) http.Header {
	header := http.Header{"Accept": accept, "User-Agent": userAgent, wire.HeaderRevision: {dest.revision}}
	if dest.session != "" {
		header[wire.HeaderSession] = []string{dest.session}
	}
	return header
}

func (dest target) postHeader(message wire.Message) http.Header {
	header := dest.header(acceptBoth)
	header["Content-Type"] = contentJSON
	maps.Copy(header, dest.from.Trace)
	switch {
	case wire.IsModern(dest.revision):
		header[wire.HeaderMethod] = []string{message.Method}
		if key := wire.TargetKey(message.Method); key != "" {
			header[wire.HeaderName] = []string{wire.EncodeHeader(wire.ObjectOf(message.Params).String(key))}
			maps.Copy(header, dest.from.Params)
		}
	case message.Method == wire.Initialize:
		delete(header, wire.HeaderRevision) // it is yet to be agreed
	}
	return header
}

func (t *streamableTransport) send(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	body := wire.Append(make([]byte, 0, wire.Size(message)), message)
	response, err := t.client.do(ctx, dest.from, httpRequest{method: http.MethodPost, header: dest.postHeader(message), body: body})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return refused(response, dest, message, to)
	}
	if !wire.IsRequest(message) {
		return nil
	}
	if id := response.Header.Get(wire.HeaderSession); id != "" && message.Method == wire.Initialize {
		dest.session = id
		to.Session(id)
	}
	switch response.mediaType() {
	case eventsType:
		to.Streaming()
		return t.follow(ctx, dest, response, message.ID, to)
	case jsonType:
		data, err := response.readBody()
		if err != nil {
			return unreadable(err)
		}
		answer, err := response.parse(data)
		if err != nil {
			return err
		}
		if !wire.IsResponse(answer) || !answers(answer, message.ID) {
			return unreadable(errors.New("it is not the response to this request"))
		}
		return to.Receive(answer)
	}
	return unreadable(errors.New("it is neither JSON nor an event stream. Check that the url is an MCP endpoint"))
}

// refused handles an answer with an error status.
func refused(response httpResponse, dest target, message wire.Message, to upstream.Receiver) error {
	data, _ := response.readBody() // the status alone will do
	answer, err := response.parse(data)
	if err != nil || answer.Error == nil {
		answer = wire.Message{}
	}
	status, code := response.StatusCode, wire.Code(answer)
	// An error that bears the request's id comes from the app's handler, which may have done something.
	handled := wire.IsRequest(message) && bytes.Equal(answer.ID, message.ID)
	// The specification says 404 for a lost session, but the TypeScript examples say 400.
	speaksOfSession := bytes.Contains(bytes.ToLower(data), []byte("session"))
	if handled {
		speaksOfSession = noSuchSession.MatchString(errorText(answer))
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return response.statusError()
	case dest.session != "" && status == http.StatusNotFound && (!handled || speaksOfSession),
		dest.session != "" && status == http.StatusBadRequest && speaksOfSession && (!handled || code == codeServerError):
		return upstream.ErrSessionLost
	case handled && !rejects(code, dest.revision):
		return to.Receive(answer)
	case isRejection(status):
		return &rejection{status: status, response: answer}
	}
	return response.statusError()
}

const codeServerError = -32000

// noSuchSession matches the whole of what transports say, and not a handler's "chat session 7 not found".
var noSuchSession = regexp.MustCompile(`(?i)^(bad request: )?(no valid session id provided|session (not found|expired)|(invalid|unknown)( or \w+)? session( id)?)\.?$`)

// rejects reports whether an error code may mean that the app is of the other era.
func rejects(code int, revision string) bool {
	switch code {
	case wire.CodeUnsupportedRevision, wire.CodeInvalidRequest, codeServerError:
		return true
	case wire.CodeHeaderMismatch, wire.CodeInvalidParams, wire.CodeMethodNotFound:
		return !wire.IsModern(revision)
	}
	return false
}

// follow relays a request's event stream. A legacy app may hang up and expect
// to be asked for the rest, which does not run the call again:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#resumability-and-redelivery
func (t *streamableTransport) follow(ctx context.Context, dest target, response httpResponse, id []byte, to upstream.Receiver) error {
	for lastID := ""; ; {
		events := wire.NewEventReader(response.Body, response.limit)
		events.LastID = lastID
		err := relayEvents(response, events, id, to)
		if err == nil {
			timer := time.AfterFunc(drainWait, func() { response.Body.Close() })
			_, _ = events.Next()
			timer.Stop()
		}
		response.Body.Close()
		if !errors.Is(err, errCutShort) || events.LastID == "" || wire.IsModern(dest.revision) {
			return err
		}
		if err := sleep(ctx, min(max(events.Retry, minResumeWait), maxResumeWait)); err != nil {
			return err
		}
		lastID = events.LastID
		if response, err = t.get(ctx, dest, lastID); err != nil {
			return errCutShort
		}
	}
}

// relayEvents returns nil once it has passed on the response to id.
func relayEvents(response httpResponse, events *wire.EventReader, id []byte, to upstream.Receiver) error {
	for {
		event, err := events.Next()
		switch {
		case errors.Is(err, wire.ErrTooLarge):
			return unreadable(err)
		case errors.Is(err, io.EOF):
			return errCutShort
		case err != nil:
			return fmt.Errorf("%w: %w", errCutShort, err)
		case !event.IsMessage():
			continue
		}
		message, err := response.parse(event.Data)
		if err != nil {
			return err
		}
		if wire.IsResponse(message) {
			if id != nil && answers(message, id) {
				return to.Receive(message)
			}
			continue
		}
		if err := to.Receive(message); err != nil {
			return err
		}
	}
}

func (t *streamableTransport) get(ctx context.Context, dest target, lastEventID string) (httpResponse, error) {
	header := dest.header(acceptEvents)
	if lastEventID != "" {
		header.Set("Last-Event-Id", lastEventID)
	}
	response, err := t.client.do(ctx, dest.from, httpRequest{method: http.MethodGet, header: header})
	if err != nil || response.StatusCode == http.StatusOK && response.mediaType() == eventsType {
		return response, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusBadRequest {
		// An app with no route for GET says 404 too, so a ping decides whether the session is lost.
		ping := wire.Message{ID: []byte(`"postern-ping"`), Method: wire.Ping}
		if err := t.send(ctx, dest, ping, discard); errors.Is(err, upstream.ErrSessionLost) {
			return httpResponse{}, err
		}
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return httpResponse{}, response.statusError()
	}
	return httpResponse{}, upstream.ErrNoStream
}

func (t *streamableTransport) listen(ctx context.Context, dest target, to upstream.Receiver) error {
	if dest.session == "" {
		return upstream.ErrNoStream // it could not tell one caller's messages from another's
	}
	response, err := t.get(ctx, dest, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	to.Streaming()
	err = relayEvents(response, wire.NewEventReader(response.Body, response.limit), nil, to)
	if errors.Is(err, errCutShort) {
		return errStreamEnded
	}
	return err
}

func (t *streamableTransport) end(ctx context.Context, dest target) error {
	if dest.session == "" {
		return nil
	}
	response, err := t.client.do(ctx, dest.from, httpRequest{method: http.MethodDelete, header: dest.header(acceptBoth)})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (t *streamableTransport) close() { t.client.http.CloseIdleConnections() }
