package proxy_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/postern-mcp/postern/internal/wire"
)

// client sends messages that no SDK would, and sees the answers' bytes.
type client struct {
	s            *server
	revision     string
	path         string
	headers      []string
	capabilities string
	greeting     answer // to a 2025 client's initialize
}

func (s *server) connect(revision string, headers ...string) *client {
	return s.connectAs(&client{revision: revision, headers: headers})
}

func (s *server) connectAs(c *client) *client {
	s.t.Helper()
	c.s, c.path, c.capabilities = s, cmp.Or(c.path, "/mcp"), cmp.Or(c.capabilities, `{"elicitation":{},"sampling":{}}`)
	c.headers = append(c.headers, "MCP-Protocol-Version: "+c.revision)
	if c.revision != wire.Modern {
		c.greeting = c.ask("initialize", `{"protocolVersion":"`+c.revision+`","capabilities":`+c.capabilities+`,"clientInfo":{"name":"raw","version":"1"}}`)
		if c.greeting.result == nil {
			s.t.Fatalf("initialize: %d %s", c.greeting.Status, c.greeting.Body)
		}
		c.headers = append(c.headers, "Mcp-Session-Id: "+c.greeting.Header.Get("Mcp-Session-Id"))
		c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return c
}

func bearer(token string) string { return "Authorization: Bearer " + token }

// answer is an HTTP response, and the last message in it.
type answer struct {
	Status        int
	Header        http.Header
	Body          string
	result, error wire.Object
}

func (a answer) code() string { return string(a.error.Get("code")) }

func (a answer) text() string {
	if content := wire.Elements(a.result.Get("content")); len(content) > 0 {
		return wire.ObjectOf(content[0]).String("text")
	}
	return a.error.String("message")
}

func (a answer) rule() string {
	return cmp.Or(a.result.Object("_meta").Object("postern/refusal").String("rule"), a.error.Object("data").Object("postern/refusal").String("rule"))
}

// tools returns the names in a list of tools.
func (a answer) tools() string {
	var names []string
	for _, tool := range wire.Elements(a.result.Get("tools")) {
		names = append(names, wire.ObjectOf(tool).String("name"))
	}
	return strings.Join(names, " ")
}

// stream is a request under way.
type stream struct {
	mu       sync.Mutex
	recorder *httptest.ResponseRecorder
	done     chan struct{}
	hangUp   context.CancelFunc
}

func (s *stream) Header() http.Header { return s.recorder.Header() }

func (s *stream) WriteHeader(status int) { s.recorder.WriteHeader(status) }

func (s *stream) Flush() {}

func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorder.Write(data)
}

// sofar returns what has come, once nothing more can come without time passing.
func (s *stream) sofar() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorder.Body.String()
}

// message returns the first so far that has the text.
func (s *stream) message(text string) (m wire.Message) {
	for line := range strings.Lines(s.sofar()) {
		if m.Method == "" && strings.Contains(line, text) {
			m, _ = wire.ParseAnswer([]byte(strings.TrimPrefix(line, "data: ")))
		}
	}
	return m
}

func (s *stream) ended() bool {
	synctest.Wait()
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// answer waits for the end.
func (s *stream) answer() answer {
	<-s.done
	a := answer{Status: s.recorder.Code, Header: s.recorder.Header(), Body: s.recorder.Body.String()}
	last := a.Body
	if at := strings.LastIndex(last, "\ndata: "); at >= 0 {
		last = last[at+len("\ndata: "):]
	}
	if message, err := wire.ParseAnswer([]byte(last)); err == nil {
		a.result, a.error = wire.ObjectOf(message.Result), wire.ObjectOf(message.Error)
	}
	return a
}

func (c *client) send(verb, body string, headers ...string) *stream {
	ctx, hangUp := context.WithCancel(c.s.t.Context())
	request := httptest.NewRequestWithContext(ctx, verb, c.path, strings.NewReader(body))
	for _, header := range slices.Concat([]string{"Content-Type: application/json", "Accept: application/json, text/event-stream"}, c.headers, headers) {
		if name, value, _ := strings.Cut(header, ": "); value == "" {
			request.Header.Del(name)
		} else {
			request.Header.Set(name, value)
		}
	}
	s, proxy := &stream{recorder: httptest.NewRecorder(), done: make(chan struct{}), hangUp: hangUp}, c.s.Proxy
	go func() {
		defer close(s.done)
		defer hangUp()
		proxy.ServeHTTP(s, request)
	}()
	return s
}

func (c *client) post(body string, headers ...string) answer {
	return c.send(http.MethodPost, body, headers...).answer()
}

// open sends a request with the id 1.
func (c *client) open(method, params string, headers ...string) *stream {
	if object := wire.ObjectOf([]byte(params)); c.revision == wire.Modern {
		object = wire.WithMeta(wire.WithMeta(object, wire.MetaRevision, wire.Quote(c.revision)), wire.MetaCapabilities, []byte(c.capabilities))
		params, headers = string(object.Bytes()), append([]string{"Mcp-Method: " + method, "Mcp-Name: " + object.String(wire.TargetKey(method))}, headers...)
	}
	return c.send(http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`, headers...)
}

// listen opens the client's stream of notices.
func (c *client) listen() (s *stream) {
	defer synctest.Wait()
	if c.revision == wire.Modern {
		return c.open("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	}
	return c.send(http.MethodGet, "")
}

func (c *client) ask(method, params string, headers ...string) answer {
	return c.open(method, params, headers...).answer()
}

func (c *client) call(tool, arguments string, headers ...string) answer {
	return c.ask("tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`, headers...)
}

func (c *client) tools() string { return c.ask("tools/list", `{}`).tools() }
