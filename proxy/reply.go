package proxy

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	// A caller who has left this much unread must take each further large
	// message whole in hurriedGrace, or slow readers could fill the memory.
	maxUnread    = 32 << 20
	hurriedGrace = 10 * time.Second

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
	unread  *atomic.Int64 // bytes that the caller has yet to read; nil until the request is counted in the load

	mu        sync.Mutex
	state     replyState
	timer     *time.Timer
	canStream bool
	statuses  bool // whether errors have the HTTP statuses of 2026-07-28
	isCall    bool
	pings     bool
	lastEvent time.Time
	pinged    int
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
	*buffer = wire.Append(slices.Grow((*buffer)[:0], wire.Size(m)), m)
	if r.state == unopened {
		header := r.w.Header()
		header["Content-Type"], header["Cache-Control"] = contentJSON, noStore
		header["Content-Length"] = []string{strconv.Itoa(len(*buffer))}
		r.w.WriteHeader(status)
	}
	return r.write(*buffer, true)
}

func (r *reply) sendEvent(m wire.Message, last bool) error {
	if r.state == over {
		return errReplyOver
	}
	r.open(streaming)
	buffer := buffers.Get().(*[]byte)
	defer release(buffer)
	*buffer = wire.AppendEvent(slices.Grow((*buffer)[:0], wire.Size(m)), m)
	r.lastEvent = time.Now()
	return r.write(*buffer, last)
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
		_ = r.write([]byte("\n"), false)
	case r.state == streaming && r.pings && time.Since(r.lastEvent) >= pingAfter:
		r.pinged++
		_ = r.sendEvent(wire.Message{ID: []byte(pingPrefix + strconv.Itoa(r.pinged) + `"`), Method: wire.Ping}, false)
	default:
		r.open(streaming)
		_ = r.write([]byte(": keep-alive\n\n"), false)
	}
	r.timer.Reset(keepAliveEvery)
}

// write leaves the last piece for the server to flush.
func (r *reply) write(data []byte, last bool) (err error) {
	pieceSize, grace := writePiece, writeGrace
	if size := int64(len(data)); size > maxPooledBuffer && r.unread != nil {
		if r.unread.Add(size)-size >= maxUnread {
			pieceSize, grace = len(data), hurriedGrace
		}
		defer r.unread.Add(-size)
	}
	for piece := range slices.Chunk(data, pieceSize) {
		r.allowTime(grace)
		if _, err = r.w.Write(piece); err != nil {
			break
		}
	}
	if err == nil && !last {
		control := http.NewResponseController(r.w)
		err = control.Flush()
		_ = control.SetWriteDeadline(time.Time{})
	}
	if err != nil || last {
		r.state = over
	}
	if err != nil {
		return errReplyOver
	}
	return nil
}

func (r *reply) allowTime(grace time.Duration) {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(grace)) // not every ResponseWriter has deadlines
}
