package mcp

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

// script is an app whose answers a test writes byte by byte, on any transport.
type script struct {
	mu       sync.Mutex
	handlers map[string]func(*received) // by method; "" takes responses
	all      []*received
	streams  map[string]func(string) // each session's standalone stream
}

// received is one message at the app.
type received struct {
	wire.Message
	params wire.Object
	ctx    context.Context
	send   func(data string) // as an event, or a line
	w      http.ResponseWriter
	header http.Header
}

const scriptCapabilities = `{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}`

func newScript(revision, capabilities string) *script {
	s := &script{handlers: map[string]func(*received){}, streams: map[string]func(string){}}
	s.answer(wire.CallTool, textResult("done"))
	if revision == wire.Modern {
		s.answer(wire.Discover, `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":`+capabilities+`}`)
		return s
	}
	s.answer(wire.Initialize, `{"protocolVersion":"`+revision+`","capabilities":`+capabilities+`,"serverInfo":{"name":"script"}}`)
	for _, method := range []string{wire.Ping, wire.Subscribe, wire.Unsubscribe, wire.SetLevel} {
		s.answer(method, `{}`)
	}
	return s
}

func legacyScript() *script { return newScript(wire.Legacy, scriptCapabilities) }
func modernScript() *script { return newScript(wire.Modern, scriptCapabilities) }

func textResult(text string) string { return `{"content":[{"type":"text","text":"` + text + `"}]}` }

func (s *script) on(method string, handler func(*received)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[method] = handler
}

func (s *script) answer(method, result string) { s.on(method, func(r *received) { r.result(result) }) }

// got returns the messages of one method that have reached the app.
func (s *script) got(method string) []*received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(r *received) bool { return r.Method != method })
}

// push sends a message outside any request, in every session that listens.
func (s *script) push(data string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, send := range s.streams {
		send(data)
	}
}

func (s *script) keepStream(ctx context.Context, session string, send func(string)) {
	s.mu.Lock()
	s.streams[session] = send
	s.mu.Unlock()
	<-ctx.Done()
	s.mu.Lock()
	delete(s.streams, session)
	s.mu.Unlock()
}

// record notes a message, and returns the work of answering it.
func (s *script) record(data []byte, r *received) (handle func()) {
	r.Message, _ = wire.ParseAnswer(data)
	r.params = wire.ObjectOf(r.Params)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, r)
	handler := s.handlers[r.Method]
	return func() {
		if handler != nil {
			handler(r)
		} else if wire.IsRequest(r.Message) {
			r.fail(wire.CodeMethodNotFound, "Method not found")
		}
	}
}

func (r *received) response(result string) string {
	return `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":` + result + `}`
}

func (r *received) result(result string) { r.send(r.response(result)) }

func (r *received) fail(code int, message string) {
	r.send(string(wire.Append(nil, wire.Errorf(code, "%s", message).Response(r.ID))))
}

// body answers an HTTP request in one piece. The headers are names and values in turn.
func (r *received) body(status int, text string, headers ...string) {
	r.w.Header().Set("Content-Type", jsonType)
	for header := range slices.Chunk(headers, 2) {
		r.w.Header().Set(header[0], header[1])
	}
	r.w.WriteHeader(status)
	fmt.Fprint(r.w, text)
}

func eventsTo(w http.ResponseWriter) func(string) {
	var mu sync.Mutex
	return func(data string) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Content-Type", eventsType)
		fmt.Fprintf(w, "data: %s\n\n", data)
		w.(http.Flusher).Flush()
	}
}

// streamable returns one run of the app, which knows only the sessions that it has opened.
func (s *script) streamable() http.Handler {
	run := rand.Text()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		message := &received{ctx: r.Context(), send: eventsTo(w), w: w, header: r.Header}
		switch session := r.Header.Get(wire.HeaderSession); {
		case session != "" && !strings.HasPrefix(session, run):
			w.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodPost:
			handle := s.record(data, message)
			if message.Method == wire.Initialize {
				w.Header().Set(wire.HeaderSession, run+rand.Text())
			}
			handle()
		case session == "":
			w.WriteHeader(http.StatusMethodNotAllowed)
		default: // GET and DELETE are recorded as methods
			s.record([]byte(`{"jsonrpc":"2.0","method":"`+r.Method+`"}`), message)()
			if r.Method == http.MethodGet && w.Header().Get("Content-Type") == "" {
				message.send("")
				s.keepStream(r.Context(), session, message.send)
			}
		}
	})
}

// oldSSE serves the HTTP+SSE transport. Each stream starts with the preamble.
func (s *script) oldSSE(preamble string) http.Handler {
	var sessions sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodGet {
			session, queue := rand.Text(), make(chan string, 100)
			sessions.Store(session, &received{ctx: r.Context(), send: func(data string) { queue <- data }})
			s.record([]byte(`{"jsonrpc":"2.0","method":"GET"}`), &received{w: w, header: r.Header})()
			w.Header().Set("Content-Type", eventsType)
			fmt.Fprintf(w, "%sevent: endpoint\ndata: /messages?%s\n\n", preamble, session)
			w.(http.Flusher).Flush()
			go s.keepStream(r.Context(), session, func(data string) { queue <- data })
			for send := eventsTo(w); ; {
				select {
				case data := <-queue:
					send(data)
				case <-r.Context().Done():
					return
				}
			}
		}
		stream, found := sessions.Load(r.URL.RawQuery)
		if !found {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		go s.record(data, &received{ctx: stream.(*received).ctx, send: stream.(*received).send, header: r.Header})()
		w.WriteHeader(http.StatusAccepted)
	})
}

func (s *script) main(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser) {
	send := func(data string) { fmt.Fprintln(stdout, data) }
	go s.keepStream(ctx, rand.Text(), send)
	for lines := bufio.NewScanner(stdin); lines.Scan(); {
		go s.record(slices.Clone(lines.Bytes()), &received{ctx: ctx, send: send})()
	}
}

// eachTransport runs a test with a script of one era, on each transport of that era.
func eachTransport(t *testing.T, revision string, test func(*testing.T, *fixture, *script)) {
	for _, transport := range []string{"HTTP", "stdio", "HTTP+SSE"} {
		if transport == "HTTP+SSE" && revision == wire.Modern {
			continue
		}
		inBubble(t, transport, func(t *testing.T) {
			switch app := newScript(revision, scriptCapabilities); transport {
			case "HTTP":
				test(t, overHTTP(t, app.streamable(), Options{}), app)
			case "stdio":
				test(t, overStdio(t, app.main, Options{}), app)
			default:
				test(t, overHTTP(t, app.oldSSE(""), Options{}), app)
			}
		})
	}
}
