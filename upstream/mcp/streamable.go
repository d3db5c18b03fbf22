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
	errCutShort = errors.New("it stopped before it had answered")

	acceptBoth   = []string{jsonType + ", " + eventsType}
	acceptEvents = []string{eventsType}
	contentJSON  = []string{jsonType}
	userAgent    = []string{"postern"}
)

// streamableLink speaks Streamable HTTP, in either era.
type streamableLink struct{ web *webClient }

func (h hop) header(accept []string) http.Header {
	header := http.Header{"Accept": accept, "User-Agent": userAgent, wire.HeaderRevision: {h.revision}}
	if h.session != "" {
		header[wire.HeaderSession] = []string{h.session}
	}
	return header
}

func (h hop) postHeader(message wire.Message) http.Header {
	header := h.header(acceptBoth)
	header["Content-Type"] = contentJSON
	maps.Copy(header, h.from.Trace)
	switch {
	case wire.IsModern(h.revision):
		header[wire.HeaderMethod] = []string{message.Method}
		if key := wire.TargetKey(message.Method); key != "" {
			header[wire.HeaderName] = []string{wire.EncodeHeader(wire.ObjectOf(message.Params).String(key))}
			maps.Copy(header, h.from.Params)
		}
	case message.Method == wire.Initialize:
		delete(header, wire.HeaderRevision) // it is yet to be agreed
	}
	return header
}

func (l *streamableLink) send(ctx context.Context, h hop, message wire.Message, to upstream.Receiver) error {
	body := wire.Append(make([]byte, 0, wire.Size(message)), message)
	response, err := l.web.do(ctx, h.from, webRequest{method: http.MethodPost, header: h.postHeader(message), body: body})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return refused(response, h, message, to)
	}
	if !wire.IsRequest(message) {
		return nil
	}
	if id := response.Header.Get(wire.HeaderSession); id != "" && message.Method == wire.Initialize {
		h.session = id
		to.Session(id)
	}
	switch response.mediaType() {
	case eventsType:
		to.Streaming()
		return l.follow(ctx, h, response, message.ID, to)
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
func refused(response webResponse, h hop, message wire.Message, to upstream.Receiver) error {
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
	case h.session != "" && status == http.StatusNotFound && (!handled || speaksOfSession),
		h.session != "" && status == http.StatusBadRequest && speaksOfSession && (!handled || code == codeServerError):
		return upstream.ErrSessionLost
	case handled && !rejects(code, h.revision):
		return to.Receive(answer)
	case status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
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
// to be asked for the rest, which does not run the call again.
func (l *streamableLink) follow(ctx context.Context, h hop, response webResponse, id []byte, to upstream.Receiver) error {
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
		if !errors.Is(err, errCutShort) || events.LastID == "" || wire.IsModern(h.revision) {
			return err
		}
		if err := pause(ctx, min(max(events.Retry, minResumeWait), maxResumeWait)); err != nil {
			return err
		}
		lastID = events.LastID
		if response, err = l.get(ctx, h, lastID); err != nil {
			return errCutShort
		}
	}
}

// relayEvents returns nil once it has passed on the response to id.
func relayEvents(response webResponse, events *wire.EventReader, id []byte, to upstream.Receiver) error {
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

func (l *streamableLink) get(ctx context.Context, h hop, lastEventID string) (webResponse, error) {
	header := h.header(acceptEvents)
	if lastEventID != "" {
		header.Set("Last-Event-Id", lastEventID)
	}
	response, err := l.web.do(ctx, h.from, webRequest{method: http.MethodGet, header: header})
	if err != nil || response.StatusCode == http.StatusOK && response.mediaType() == eventsType {
		return response, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusBadRequest {
		// An app with no route for GET says 404 too, so a ping decides whether the session is lost.
		ping := wire.Message{ID: []byte(`"postern-ping"`), Method: wire.Ping}
		if err := l.send(ctx, h, ping, discard); errors.Is(err, upstream.ErrSessionLost) {
			return webResponse{}, err
		}
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return webResponse{}, response.statusError()
	}
	return webResponse{}, upstream.ErrNoStream
}

func (l *streamableLink) listen(ctx context.Context, h hop, to upstream.Receiver) error {
	if h.session == "" {
		return upstream.ErrNoStream // it could not tell one caller's messages from another's
	}
	response, err := l.get(ctx, h, "")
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

func (l *streamableLink) end(ctx context.Context, h hop) error {
	if h.session == "" {
		return nil
	}
	response, err := l.web.do(ctx, h.from, webRequest{method: http.MethodDelete, header: h.header(acceptBoth)})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (l *streamableLink) close() { l.web.client.CloseIdleConnections() }
