package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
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
type streamableTransport struct {
	client *httpClient
	// streams has a *multiplexer for each session whose standalone stream is open.
	streams sync.Map
	// answersOnStream is set once the app has accepted a request without answering it in the same exchange.
	answersOnStream atomic.Bool
}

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
		if key := wire.NameKey(message.Method); key != "" {
			header[wire.HeaderName] = []string{wire.EncodeHeader(wire.ObjectOf(message.Params).String(key))}
			maps.Copy(header, dest.from.Params)
		}
	case message.Method == wire.Initialize:
		delete(header, wire.HeaderRevision) // it is yet to be agreed
	}
	return header
}

func (t *streamableTransport) send(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	var expected *mailbox
	if t.answersOnStream.Load() && wire.IsRequest(message) {
		if stream := t.standalone(ctx, dest, 0); stream != nil {
			expected = stream.expect(ctx, message.ID, newMailbox())
			defer stream.forget(message.ID)
		}
	}
	body := wire.Append(make([]byte, 0, wire.Size(message)), message)
	response, err := t.client.do(ctx, dest, httpRequest{method: http.MethodPost, header: dest.postHeader(message), body: body, opens: message.Method == wire.Initialize})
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
	switch mediaType := response.mediaType(); {
	case mediaType == eventsType:
		to.Streaming()
		return t.follow(ctx, dest, response, message.ID, to)
	case response.StatusCode == http.StatusAccepted && dest.session != "" && (mediaType != jsonType || response.ContentLength == 0):
		response.Body.Close()
		return t.awaitOnStream(ctx, dest, message, expected, to)
	case mediaType == jsonType:
		return relayBody(response, message.ID, to)
	}
	return unreadable(errors.New("it is neither JSON nor an event stream. Check that the url is an MCP endpoint"))
}

// relayBody passes on a JSON body: the response, or a batch that has it.
func relayBody(response httpResponse, id []byte, to upstream.Receiver) error {
	data, err := response.readBody()
	if err != nil {
		return unreadable(err)
	}
	var answer *wire.Message
	for _, element := range wire.Batch(data) {
		message, parseErr := response.parse(element)
		switch {
		case parseErr != nil:
			err = parseErr
		case !wire.IsResponse(message):
			if err := to.Receive(message); err != nil {
				return err
			}
		case idKey(message.ID) == string(id), answer == nil && isAnonymousError(message):
			answer = &message
		}
	}
	if answer == nil {
		return cmp.Or(err, unreadable(errors.New("it is not the response to this request")))
	}
	return to.Receive(*answer)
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
	handled := wire.IsRequest(message) && idKey(answer.ID) == string(message.ID)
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
		return to.Receive(withRetryAfter(answer, response.retryAfter()))
	case isRejection(status):
		return &rejection{status: status, response: answer}
	}
	return response.statusError()
}

// withRetryAfter puts the header into an error's data, since no header of the app's reaches a client.
func withRetryAfter(m wire.Message, wait time.Duration) wire.Message {
	failure := wire.ObjectOf(m.Error)
	if data := failure.Value("data"); wait > 0 && (data == nil || wire.IsObject(data)) && wire.ObjectOf(data).Get("retry_after") == nil {
		m.Error = failure.WithObject("data", wire.ObjectOf(data).With("retry_after", wire.Int(int64(wait.Seconds())))).Bytes()
	}
	return m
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

func (t *streamableTransport) end(ctx context.Context, dest target) error {
	if dest.session == "" {
		return nil
	}
	response, err := t.client.do(ctx, dest, httpRequest{method: http.MethodDelete, header: dest.header(acceptBoth)})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (t *streamableTransport) close() { t.client.conns.CloseIdleConnections() }
