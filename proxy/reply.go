package proxy

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	jsonType   = "application/json"
	eventsType = "text/event-stream"

	// An answer that comes at once goes out as plain JSON, which is cheaper for both sides.
	openAfter          = time.Second
	openAfterStreaming = 10 * time.Millisecond
	keepAliveEvery     = 15 * time.Second
	// Some 2025 clients drop a stream that has had only comments for minutes.
	pingAfter  = time.Minute
	pingPrefix = `"postern-ping-`

	// A client must take each piece of an answer in this time.
	writeGrace = 30 * time.Second
	writePiece = 256 << 10
	// While other callers wait for its memory, a large message must be taken whole in
	// hurriedGrace, and one more second for each hurriedRate bytes.
	hurriedGrace = 10 * time.Second
	hurriedRate  = 1 << 20

	maxPooledBuffer = 64 << 10
)

var (
	errReplyOver = errors.New("the client is no longer listening")

	contentJSON   = []string{jsonType}
	contentEvents = []string{eventsType}
	noStore       = []string{"no-store"}

	buffers = sync.Pool{New: func() any { return new([]byte) }}
)

// accepts is what a client's Accept header names.
type accepts struct{ json, events, anything bool }

func acceptsOf(header http.Header) (a accepts) {
	for _, line := range header["Accept"] {
		line = strings.ToLower(line)
		a.json = a.json || strings.Contains(line, jsonType)
		a.events = a.events || strings.Contains(line, eventsType)
		a.anything = a.anything || strings.Contains(line, "*/*")
	}
	a.anything = a.anything || len(header["Accept"]) == 0
	return a
}

type replyState uint8

const (
	unopened  replyState = iota
	streaming            // events are being sent
	padding              // JSON is promised, and white space keeps the connection alive
	over
)

// reply writes the answer to one HTTP request, as JSON or as an event stream.
type reply struct {
	w       http.ResponseWriter
	accepts accepts
	account *budget.Account // nil until the request has been let in

	mu        sync.Mutex
	state     replyState
	timer     *time.Timer
	canStream bool
	statuses  bool // whether errors have the HTTP statuses of 2026-07-28
	isCall    bool
	pings     bool
	lastEvent time.Time
	pinged    int
	delivered bool // the last message has been written whole
}

func (r *reply) start(w http.ResponseWriter, from *http.Request) {
	r.w, r.accepts = w, acceptsOf(from.Header)
}

// expect keeps the client's connection alive until the answer comes.
func (r *reply) expect(to *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.canStream, r.pings = to.streams, to.session.Key != ""
	r.statuses, r.isCall = to.modern(), to.method == wire.CallTool
	wait := keepAliveEvery
	if r.canStream {
		wait = openAfter
	}
	r.timer = time.AfterFunc(wait, r.keepAlive)
}

func (r *reply) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == streaming || r.state == padding {
		r.allowTime(writeGrace) // for the end of the stream
	}
	r.state = over
	if r.timer != nil {
		r.timer.Stop()
	}
	r.account.Close(r.delivered)
}

func (r *reply) Session(string) {}

func (r *reply) Streaming() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == unopened && r.canStream {
		r.timer.Reset(openAfterStreaming)
	}
}

func (r *reply) Receive(m wire.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !wire.IsResponse(m) {
		if !r.canStream {
			return nil
		}
		if err := r.sendEvent(m, false); wire.IsRequest(m) {
			return err
		}
		return nil // a failed write also ends the request's context
	}
	status := r.statusOf(m)
	if r.state == streaming || r.state == unopened && status == http.StatusOK && r.accepts.events && !r.accepts.json && !r.accepts.anything {
		return r.sendEvent(m, true)
	}
	return r.sendJSON(status, m)
}

func (r *reply) statusOf(response wire.Message) int {
	if !r.statuses || response.Error == nil {
		return http.StatusOK
	}
	switch wire.Code(response) {
	case wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedRevision:
		return http.StatusBadRequest
	case wire.CodeMethodNotFound:
		if !r.isCall { // a 404 makes clients send a call again
			return http.StatusNotFound
		}
	}
	return http.StatusOK
}

// status answers with no body, unless something has been sent.
func (r *reply) status(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == unopened && r.canStream {
		r.open(streaming) // a stream that ended before it had opened
	} else if r.state == unopened {
		r.w.WriteHeader(status)
		r.state = over
	}
}

// fail answers with an error status, or as well as it still can.
func (r *reply) fail(status int, response wire.Message) { r.failWith(status, "", "", response) }

func (r *reply) failWith(status int, header, value string, response wire.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == unopened && header != "" {
		r.w.Header().Set(header, value)
	}
	// A client that has left needs no answer.
	if r.state != streaming {
		_ = r.sendJSON(status, response)
	} else if response.ID != nil {
		_ = r.sendEvent(response, true)
	}
}

func (r *reply) sendJSON(status int, m wire.Message) error {
	if r.state == over {
		return errReplyOver
	}
	buffer := buffers.Get().(*[]byte)
	defer release(buffer)
	head, result, tail := encode(buffer, m, wire.Append)
	if r.state == unopened {
		header := r.w.Header()
		header["Content-Type"], header["Cache-Control"] = contentJSON, noStore
		header["Content-Length"] = []string{strconv.Itoa(len(head) + len(result) + len(tail))}
		r.w.WriteHeader(status)
	}
	return r.write(true, head, result, tail)
}

func (r *reply) sendEvent(m wire.Message, last bool) error {
	if r.state == over {
		return errReplyOver
	}
	r.open(streaming)
	buffer := buffers.Get().(*[]byte)
	defer release(buffer)
	head, result, tail := encode(buffer, m, wire.AppendEvent)
	r.lastEvent = time.Now()
	return r.write(last, head, result, tail)
}

// encode returns a message in three parts, so that a large result on one line need not be copied.
func encode(buffer *[]byte, m wire.Message, appendTo func([]byte, wire.Message) []byte) (head, result, tail []byte) {
	if len(m.Result) > maxPooledBuffer && m.Extra == nil && bytes.IndexByte(m.Result, '\n') < 0 && bytes.IndexByte(m.Result, '\r') < 0 {
		result, m.Result = m.Result, []byte{}
	}
	*buffer = appendTo(slices.Grow((*buffer)[:0], wire.Size(m)), m)
	if result == nil {
		return *buffer, nil, nil
	}
	closing := bytes.LastIndexByte(*buffer, '}')
	return (*buffer)[:closing], result, (*buffer)[closing:]
}

func release(buffer *[]byte) {
	if cap(*buffer) <= maxPooledBuffer {
		buffers.Put(buffer)
	}
}

func (r *reply) open(as replyState) {
	if r.state != unopened {
		return
	}
	header := r.w.Header()
	header["Content-Type"], header["Cache-Control"] = contentJSON, noStore
	if as == streaming {
		header["Content-Type"] = contentEvents
	}
	header.Set("X-Accel-Buffering", "no")
	r.w.WriteHeader(http.StatusOK)
	r.state, r.lastEvent = as, time.Now()
}

func (r *reply) keepAlive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A failed write also ends the request's context.
	switch {
	case r.state == over:
		return
	case !r.canStream:
		r.open(padding)
		_ = r.write(false, []byte("\n"))
	case r.state == streaming && r.pings && time.Since(r.lastEvent) >= pingAfter:
		r.pinged++
		_ = r.sendEvent(wire.Message{ID: []byte(pingPrefix + strconv.Itoa(r.pinged) + `"`), Method: wire.Ping}, false)
	default:
		r.open(streaming)
		_ = r.write(false, []byte(": keep-alive\n\n"))
	}
	r.timer.Reset(keepAliveEvery)
}

// write leaves the last piece for the server to flush.
func (r *reply) write(last bool, parts ...[]byte) (err error) {
	for _, part := range parts {
		if err == nil {
			err = r.writePart(part)
		}
	}
	if err == nil && !last {
		control := http.NewResponseController(r.w)
		err = control.Flush()
		_ = control.SetWriteDeadline(time.Time{})
	}
	if err != nil || last {
		r.state, r.delivered = over, err == nil
	}
	if err != nil {
		return errReplyOver
	}
	return nil
}

func (r *reply) writePart(part []byte) error {
	if len(part) > maxPooledBuffer && r.account != nil {
		defer r.hurryAfter(hurriedGrace + time.Duration(len(part)/hurriedRate)*time.Second)()
	}
	for piece := range slices.Chunk(part, writePiece) {
		r.allowTime(writeGrace)
		if _, err := r.w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// hurryAfter cuts off a write that has outlasted its grace, once another caller waits for its memory.
func (r *reply) hurryAfter(grace time.Duration) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(grace, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if r.account.Yield() {
			r.allowTime(0)
		}
		timer.Reset(time.Second)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (r *reply) allowTime(grace time.Duration) {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(grace)) // not every ResponseWriter has deadlines
}
