package mcp

import (
	"context"
	"crypto/rand"
	"sync"
	"testing/synctest"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// clientKind is one of the ways in which the proxy uses an upstream.
type clientKind string

const (
	modernClient clientKind = "2026 client"
	legacyClient clientKind = "2025 client"
	// At /mcp a legacy client's initialize does not reach the upstream.
	mergedClient clientKind = "2025 client at the merged address"

	canElicit = `{"elicitation":{}}`
)

var clientKinds = []clientKind{modernClient, legacyClient, mergedClient}

// client stands in for the proxy and a client behind it. It answers each question with its caller's name.
type client struct {
	upstream.Client
	f            *fixture
	capabilities string
	initialized  string // the result of its initialize
	ignores      bool   // it leaves questions unanswered
}

func (f *fixture) client(kind clientKind, caller, capabilities string) *client {
	f.t.Helper()
	c := &client{f: f, capabilities: capabilities}
	c.Caller, c.Revision = caller, wire.Modern
	if kind != modernClient {
		c.Revision, c.Key, c.Capabilities = wire.Legacy, rand.Text(), []byte(capabilities)
	}
	if kind == legacyClient {
		got := c.ask(wire.Initialize, string(initializeParams(wire.Legacy, c.Capabilities, posternInfo).Bytes()))
		if got.response.Result == nil {
			f.t.Fatalf("initialize: %s", got.text())
		}
		c.Session, c.initialized = got.session, string(got.response.Result)
		c.notify(wire.Initialized)
	}
	return c
}

// transcript is what came back for one request or stream.
type transcript struct {
	client *client
	cancel context.CancelCauseFunc
	ended  chan struct{}

	mu       sync.Mutex
	all      string // every message, a line each
	response wire.Message
	session  string
	err      error
}

func (r *transcript) Session(id string) { r.session = id }
func (r *transcript) Streaming()        {}

func (r *transcript) Receive(m wire.Message) error {
	r.mu.Lock()
	r.all += string(wire.Append(nil, m)) + "\n"
	if wire.IsResponse(m) {
		r.response = m
	}
	r.mu.Unlock()
	if c := r.client; wire.IsRequest(m) && !c.ignores {
		return c.f.Send(context.Background(), &c.Client, wire.Message{ID: m.ID, Result: c.answer()}, discard)
	}
	return nil
}

func (c *client) answer() []byte {
	return []byte(`{"action":"accept","content":{"name":"` + c.Caller + `"}}`)
}

// seen returns all that has come by the time that nothing more happens.
func (r *transcript) seen() string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all
}

func (r *transcript) wait() *transcript {
	<-r.ended
	return r
}

func (r *transcript) result() wire.Object { return wire.ObjectOf(r.response.Result) }

// text is a tool's first text, or else the error.
func (r *transcript) text() string {
	if r.err != nil {
		return r.err.Error()
	}
	if content := wire.Elements(r.result().Get("content")); len(content) > 0 {
		return wire.ObjectOf(content[0]).String("text")
	}
	return errorText(r.response)
}

func (c *client) run(work func(context.Context, *transcript) error) *transcript {
	ctx, cancel := context.WithCancelCause(c.f.t.Context())
	r := &transcript{client: c, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.err = work(ctx, r)
	}()
	return r
}

func (c *client) request(method string, params wire.Object) wire.Message {
	if c.Revision == wire.Modern {
		params = params.WithObject("_meta", modernMeta(params.Object("_meta"), []byte(c.capabilities), posternInfo))
	}
	return wire.Message{ID: []byte("1"), Method: method, Params: params.Bytes()}
}

// start sends a request, and repeats it for as long as it is answered with questions.
func (c *client) start(method, params string) *transcript {
	return c.run(func(ctx context.Context, r *transcript) error {
		for params := wire.ObjectOf([]byte(params)); ; {
			err := c.f.Send(ctx, &c.Client, c.request(method, params), r)
			if err != nil || c.ignores || r.result().String("resultType") != "input_required" {
				return err
			}
			var answers wire.Object
			for _, question := range r.result().Object("inputRequests") {
				answers = answers.With(question.Name(), c.answer())
			}
			params = params.WithObject("inputResponses", answers).With("requestState", r.result().Get("requestState"))
		}
	})
}

func (c *client) ask(method, params string) *transcript { return c.start(method, params).wait() }

func (c *client) call(tool string) *transcript { return c.ask(wire.CallTool, toolParams(tool)) }

func toolParams(tool string) string { return `{"name":"` + tool + `","arguments":{}}` }

func (c *client) notify(method string) {
	c.f.t.Helper()
	message := c.request(method, nil)
	message.ID = nil
	if err := c.f.Send(c.f.t.Context(), &c.Client, message, discard); err != nil {
		c.f.t.Fatalf("%s: %v", method, err)
	}
}

// listen opens the client's stream of notifications, for changed tools and these resources.
func (c *client) listen(uris ...string) *transcript {
	defer synctest.Wait()
	if c.Revision == wire.Modern {
		return c.start(wire.Listen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":`+string(wire.Strings(uris))+`}}`)
	}
	stream := c.run(func(ctx context.Context, r *transcript) error { return c.f.Listen(ctx, &c.Client, r) })
	synctest.Wait()
	for _, uri := range uris {
		if got := c.ask(wire.Subscribe, string(uriParams(uri).Bytes())); got.response.Result == nil {
			c.f.t.Fatalf("subscribing: %s", got.text())
		}
	}
	return stream
}
