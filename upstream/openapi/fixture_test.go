package openapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// fixture is an adapter before an app that records what reaches it.
type fixture struct {
	*App
	t      *testing.T
	server *httptest.Server
	answer http.HandlerFunc // 204 if nil

	mu   sync.Mutex
	seen []received
}

type received struct {
	*http.Request
	body string
}

// v3 makes a document of YAML in flow style: its paths, and any further keys.
func v3(paths string, more ...string) string {
	return "openapi: 3.0.3\npaths: {" + strings.ReplaceAll(paths, "\t", " ") + "}\n" + strings.ReplaceAll(strings.Join(more, "\n"), "\t", " ")
}

func v2(paths string, more ...string) string {
	return strings.Replace(v3(paths, more...), "openapi: 3.0.3", "swagger: '2.0'", 1)
}

func start(t *testing.T, document string, changes ...func(*Options)) *fixture {
	t.Helper()
	f := &fixture{t: t}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		f.seen = append(f.seen, received{r, string(body)})
		answer := f.answer
		f.mu.Unlock()
		if answer == nil {
			w.WriteHeader(http.StatusNoContent)
		} else {
			answer(w, r)
		}
	}))
	t.Cleanup(f.server.Close)
	options := Options{Name: "app", URL: f.server.URL, Document: []byte(document)}
	for _, change := range changes {
		change(&options)
	}
	var err error
	if f.App, err = New(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) answers(handler http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = handler
}

func (f *fixture) answersWith(status int, contentType, body string, headers ...string) {
	f.answers(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// arrivals returns what has reached the app since it was last asked.
func (f *fixture) arrivals() []received {
	f.mu.Lock()
	defer f.mu.Unlock()
	seen := f.seen
	f.seen = nil
	return seen
}

type lastMessage struct{ wire.Message }

func (*lastMessage) Session(string)                 {}
func (*lastMessage) Streaming()                     {}
func (l *lastMessage) Receive(m wire.Message) error { l.Message = m; return nil }

func (f *fixture) send(method, params string) (wire.Object, error) {
	f.t.Helper()
	var last lastMessage
	from := &upstream.Client{Call: upstream.Call{Revision: wire.Modern, Caller: "token:ann"}}
	err := f.Send(f.t.Context(), from, wire.Message{ID: []byte("1"), Method: method, Params: []byte(params)}, &last)
	if _, invalid := wire.ParseAnswer(wire.Append(nil, last.Message)); err == nil && (invalid != nil || last.Error != nil) {
		f.t.Fatalf("%s: %v %s", method, invalid, last.Error)
	}
	return wire.ObjectOf(last.Result), err
}

func (f *fixture) tools() map[string]wire.Object {
	f.t.Helper()
	result, err := f.send(wire.ListTools, "{}")
	if err != nil {
		f.t.Fatal(err)
	}
	tools := map[string]wire.Object{}
	for _, raw := range wire.Elements(result.Get("tools")) {
		tools[wire.ObjectOf(raw).String("name")] = wire.ObjectOf(raw)
	}
	return tools
}

// compile fails on what is not valid JSON Schema 2020-12.
func compile(t *testing.T, schema []byte) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err == nil {
		err = compiler.AddResource("urn:tool", document)
	}
	compiled, invalid := compiler.Compile("urn:tool")
	if err != nil || invalid != nil {
		t.Fatalf("%v %v in %s", err, invalid, schema)
	}
	return compiled
}

func (f *fixture) fits(tool, arguments string) error {
	f.t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(arguments))
	if err != nil || f.tools()[tool] == nil {
		f.t.Fatalf("%s %s: %v; the report is %+v", tool, arguments, err, f.source.current.Load().report)
	}
	return compile(f.t, f.tools()[tool].Get("inputSchema")).Validate(value)
}

// try checks the arguments first, as the proxy does.
func (f *fixture) try(tool, arguments string) (wire.Object, error) {
	f.t.Helper()
	if err := f.fits(tool, arguments); err != nil {
		f.t.Fatalf("%s does not take %s: %v", tool, arguments, err)
	}
	return f.send(wire.CallTool, `{"name":"`+tool+`","arguments":`+arguments+`}`)
}

func (f *fixture) call(tool, arguments string) wire.Object {
	f.t.Helper()
	result, err := f.try(tool, arguments)
	if err != nil {
		f.t.Fatal(err)
	}
	return result
}

// sent returns the one request that a call makes.
func (f *fixture) sent(tool, arguments string) received {
	f.t.Helper()
	result := f.call(tool, arguments)
	seen := f.arrivals()
	if len(seen) != 1 {
		f.t.Fatalf("%s %s made %d requests: %s", tool, arguments, len(seen), result.Bytes())
	}
	return seen[0]
}

func (f *fixture) refuses(tool, arguments, words string) {
	f.t.Helper()
	if result := f.call(tool, arguments); !result.True("isError") || !strings.Contains(textIn(result), words) || f.arrivals() != nil {
		f.t.Errorf("%s %s: want a refusal with %q and no request, got %s", tool, arguments, words, result.Bytes())
	}
}

func textIn(result wire.Object) string {
	var texts []string
	for _, block := range wire.Elements(result.Get("content")) {
		texts = append(texts, wire.ObjectOf(block).String("text"))
	}
	return strings.Join(texts, "\n")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %.2000s", want, got)
		}
	}
}
