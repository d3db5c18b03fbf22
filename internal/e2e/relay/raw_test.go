package relay

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

// rawApp is a 2025 app without sessions, whose answers a test writes byte by byte.
type rawApp struct {
	url string

	mu       sync.Mutex
	handlers map[string]func(*rawCall)
	seen     []*rawCall
}

type rawCall struct {
	http.ResponseWriter
	request *http.Request
	body    string
	id      string
	method  string
	params  wire.Object
}

const rawTools = `{"tools":[
	{"name":"read","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}},"annotations":{"readOnlyHint":true}},
	{"name":"write","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}]}`

func newRawApp(t *testing.T) *rawApp {
	a := &rawApp{handlers: map[string]func(*rawCall){}}
	a.answer("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{}},"serverInfo":{"name":"raw","version":"1"}}`)
	a.answer("ping", `{}`)
	a.answer("tools/list", rawTools)
	a.answer("tools/call", textResult("done"))
	a.url = harness.Serve(t, a) + "/mcp"
	return a
}

func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + string(wire.Quote(text)) + `}]}`
}

func (a *rawApp) handle(method string, handler func(*rawCall)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handlers[method] = handler
}

func (a *rawApp) answer(method, result string) {
	a.handle(method, func(c *rawCall) { c.result(result) })
}

func (a *rawApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, err := wire.ParseAnswer(body)
	if err != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	c := &rawCall{w, r, string(body), string(message.ID), message.Method, wire.ObjectOf(message.Params)}
	a.mu.Lock()
	a.seen = append(a.seen, c)
	handler := a.handlers[c.method]
	a.mu.Unlock()
	switch {
	case handler != nil:
		handler(c)
	case !wire.IsRequest(message):
		w.WriteHeader(http.StatusAccepted)
	default:
		c.json(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":-32601,"message":"Method not found"}}`)
	}
}

// calls returns the tool calls that have reached the app.
func (a *rawApp) calls() []*rawCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.seen), func(c *rawCall) bool { return c.method != wire.CallTool })
}

func (a *rawApp) config() string { return upstreamsOf(a.url) }

func upstreamsOf(url string) string {
	return fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q}\n", url)
}

func (c *rawCall) json(text string) {
	c.Header().Set("Content-Type", "application/json")
	fmt.Fprint(c, text)
}

func (c *rawCall) response(result string) string {
	return `{"jsonrpc":"2.0","id":` + c.id + `,"result":` + result + `}`
}

func (c *rawCall) result(result string) { c.json(c.response(result)) }

// event sends a message on an event stream, or only the headers for "".
func (c *rawCall) event(message string) {
	c.Header().Set("Content-Type", "text/event-stream")
	if message != "" {
		fmt.Fprintf(c, "data: %s\n\n", strings.ReplaceAll(message, "\n", ""))
	}
	c.ResponseWriter.(http.Flusher).Flush()
}

func withPolicy(config, rego string) harness.Options {
	return harness.Options{Config: config, Files: map[string]string{"policy/test.rego": rego}}
}

// rawClient sends messages that no SDK would, and sees the answers' bytes.
type rawClient struct {
	t        *testing.T
	s        *harness.Server
	revision string
	path     string
	headers  []string
	// capabilities are those of a 2026 client.
	capabilities string
}

func newRawClient(t *testing.T, s *harness.Server, revision string, headers ...string) *rawClient {
	t.Helper()
	return newRawClientAt(t, s, "/mcp", revision, headers...)
}

func newRawClientAt(t *testing.T, s *harness.Server, path, revision string, headers ...string) *rawClient {
	t.Helper()
	c := &rawClient{t: t, s: s, revision: revision, path: path, headers: append(headers, "MCP-Protocol-Version: "+revision), capabilities: `{"elicitation":{}}`}
	if revision != harness.Revision2026 {
		response := c.ask("initialize", `{"protocolVersion":"`+revision+`","capabilities":{"elicitation":{},"sampling":{}},"clientInfo":{"name":"raw","version":"1"}}`)
		if response.result == nil {
			t.Fatalf("initialize: %d %s", response.Status, response.Body)
		}
		c.headers = append(c.headers, "Mcp-Session-Id: "+response.Header.Get("Mcp-Session-Id"))
		c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return c
}

func bearer(token string) string { return "Authorization: Bearer " + token }

// answer is an HTTP response, and the last message in it.
type answer struct {
	harness.Response
	result wire.Object
	error  wire.Object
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

func (c *rawClient) post(body string, headers ...string) answer {
	c.t.Helper()
	a := answer{Response: c.s.Post(c.path, body, slices.Concat(c.headers, headers)...)}
	last := a.Body
	if at := strings.LastIndex(last, "\ndata: "); at >= 0 {
		last = last[at+len("\ndata: "):]
	}
	if message, err := wire.ParseAnswer([]byte(last)); err == nil {
		a.result, a.error = wire.ObjectOf(message.Result), wire.ObjectOf(message.Error)
	}
	return a
}

// message returns a request with the id 1, and the headers that go with it.
func (c *rawClient) message(method, params string) (body string, headers []string) {
	if object := wire.ObjectOf([]byte(params)); c.revision == harness.Revision2026 {
		object = wire.WithMeta(wire.WithMeta(object, wire.MetaRevision, wire.Quote(c.revision)), wire.MetaCapabilities, []byte(c.capabilities))
		params, headers = string(object.Bytes()), []string{"Mcp-Method: " + method}
		if key := wire.TargetKey(method); key != "" {
			headers = append(headers, "Mcp-Name: "+object.String(key))
		}
	}
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`, headers
}

func (c *rawClient) ask(method, params string, headers ...string) answer {
	c.t.Helper()
	body, own := c.message(method, params)
	return c.post(body, append(own, headers...)...)
}

func (c *rawClient) call(tool, arguments string, headers ...string) answer {
	c.t.Helper()
	return c.ask("tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`, headers...)
}

// stream is a response that is read as it comes.
type stream struct {
	t      *testing.T
	header http.Header
	lines  *bufio.Scanner
	hangUp context.CancelFunc
}

// open sends a request, or a 2025 client's GET for "".
func (c *rawClient) open(method, params string) *stream {
	c.t.Helper()
	verb, body, headers := http.MethodGet, "", []string(nil)
	if method != "" {
		verb = http.MethodPost
		body, headers = c.message(method, params)
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	c.t.Cleanup(cancel)
	request, _ := http.NewRequestWithContext(ctx, verb, c.s.URL+c.path, strings.NewReader(body))
	for _, header := range slices.Concat([]string{bearer(harness.Password), "Content-Type: application/json", "Accept: application/json, text/event-stream"}, c.headers, headers) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := c.s.HTTP.Do(request) //nolint:bodyclose // cancel closes it
	if err != nil || response.StatusCode != http.StatusOK {
		c.t.Fatalf("opening a stream: %v %v", response, err)
	}
	return &stream{c.t, response.Header, bufio.NewScanner(response.Body), cancel}
}

// until returns the first message that has the text.
func (s *stream) until(text string) wire.Message {
	s.t.Helper()
	for s.lines.Scan() {
		if line := s.lines.Text(); strings.Contains(line, text) {
			message, _ := wire.ParseAnswer([]byte(strings.TrimPrefix(line, "data: ")))
			return message
		}
	}
	s.t.Fatalf("the stream ended (%v) without %q", s.lines.Err(), text)
	return wire.Message{}
}

// rest reads to the stream's end.
func (s *stream) rest() (text string) {
	s.t.Helper()
	for s.lines.Scan() {
		text += s.lines.Text() + "\n"
	}
	if err := s.lines.Err(); err != nil {
		s.t.Fatalf("the stream did not end well: %v", err)
	}
	return text
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from: %s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, found := range unwanted {
		if strings.Contains(text, found) {
			t.Errorf("%q is in: %s", found, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func lastCall(s *harness.Server) harness.Event {
	events := s.Audit("call")
	return events[len(events)-1]
}
