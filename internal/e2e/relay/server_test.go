package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const watched = "test://watched"

var anyObject = json.RawMessage(`{"type":"object"}`)

func say(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// server is a go-sdk app with a tool for each thing that a relay can get wrong.
type server struct {
	*mcp.Server
	greeted, waiting, cancelled atomic.Int64
}

func newServer() *server { return newServerWith(mcp.ServerOptions{}) }

func newServerWith(options mcp.ServerOptions) *server {
	options.SubscribeHandler = func(context.Context, *mcp.SubscribeRequest) error { return nil }
	options.UnsubscribeHandler = func(context.Context, *mcp.UnsubscribeRequest) error { return nil }
	s := &server{Server: mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &options)}
	s.tool("echo", func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say(string(r.Params.Arguments)), nil
	})
	s.tool("session", func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say(r.Session.ID()), nil
	})
	s.tool("greet", s.greet)
	s.tool("wait", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.waiting.Add(1)
		select {
		case <-ctx.Done():
			s.cancelled.Add(1)
		case <-time.After(2 * harness.Patience):
		}
		return nil, ctx.Err()
	})
	s.tool("progress", func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say("done"), r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: r.Params.GetProgressToken(), Progress: 1, Message: string(r.Params.Arguments),
		})
	})
	s.tool("touch", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say("touched"), s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: watched})
	})
	s.resource(watched)
	return s
}

func (s *server) tool(name string, handler mcp.ToolHandler) {
	s.AddTool(&mcp.Tool{Name: name, InputSchema: anyObject}, handler)
}

func (s *server) resource(uri string) {
	s.AddResource(&mcp.Resource{Name: uri, URI: uri}, readURI)
}

func readURI(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: "read " + r.Params.URI}}}, nil
}

// greet asks for a name. For a 2025 client the SDK turns that into a question in mid-call.
func (s *server) greet(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if answer, ok := r.Params.InputResponses["question1"].(*mcp.ElicitResult); ok && r.Params.RequestState == "the app's state" {
		s.greeted.Add(1)
		return say(fmt.Sprint("hello ", answer.Content["name"])), nil
	}
	return &mcp.CallToolResult{RequestState: "the app's state", InputRequests: mcp.InputRequestMap{"question1": &mcp.ElicitParams{
		Message: "Your name? SEKRET-1", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
	}}}, nil
}

func only2026(s *server) http.Handler { return harness.Only2026(harness.BothEras(s.Server)) }
func only2025(s *server) http.Handler { return harness.Only2025(harness.BothEras(s.Server)) }

func oldSSE(s *server) http.Handler {
	return mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s.Server }, nil)
}

var appKinds = map[string]func(*server) http.Handler{"2026 app": only2026, "2025 app": only2025, "HTTP+SSE app": oldSSE}

// pair is a client's revision and an app, with Postern between them.
type pair struct {
	*harness.Server
	app      *server
	revision string
	path     string
}

func (p pair) connect(options *mcp.ClientOptions) *mcp.ClientSession {
	return p.Connect(harness.Client{Revision: p.revision, Path: p.path, Options: options})
}

func (p pair) raw(t *testing.T, headers ...string) *rawClient {
	return newRawClientAt(t, p.Server, p.path, p.revision, headers...)
}

// eachPair runs a test for every era of client and kind of app, at the app's own address and at the merged one.
func eachPair(t *testing.T, rego string, test func(*testing.T, pair)) {
	t.Parallel()
	for kind, serve := range appKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			app := newServer()
			config := upstreamsOf(harness.Serve(t, serve(app))) + fmt.Sprintf("  other: {type: mcp, url: %q}\n", newRawApp(t).url)
			s := harness.Start(t, withPolicy(config, "package postern.request\n"+rego))
			for _, revision := range harness.Revisions {
				for _, path := range []string{"/mcp/app", "/mcp"} {
					t.Run(revision+path, func(t *testing.T) { test(t, pair{s.For(t), app, revision, path}) })
				}
			}
		})
	}
}
