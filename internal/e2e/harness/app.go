package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// App is an upstream for tests: a go-sdk server that speaks both eras and
// records the tool calls that reach it. Add tools before Postern starts.
type App struct {
	*mcp.Server
	URL string

	mu    sync.Mutex
	calls []string
}

// NewApp serves an app with one read-only tool, echo, which returns its argument "text".
func NewApp(t testing.TB) *App {
	app := &App{Server: mcp.NewServer(&mcp.Implementation{Name: "app", Version: "1"}, nil)}
	app.AddReceivingMiddleware(app.record)
	app.AddTool(&mcp.Tool{
		Name:        "echo",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}}}`),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var arguments struct{ Text string }
		err := json.Unmarshal(request.Params.Arguments, &arguments)
		return textResult(arguments.Text), err
	})
	app.URL = Serve(t, BothEras(app.Server)) + "/mcp"
	return app
}

// Tool adds a tool that takes any object, and returns what answer makes of it.
func (a *App) Tool(name string, annotations *mcp.ToolAnnotations, answer func(ctx context.Context, arguments json.RawMessage) string) {
	a.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: annotations},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return textResult(answer(ctx, request.Params.Arguments)), nil
		})
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// Config is the upstreams section for a server in front of this app alone, under the name "app".
func (a *App) Config() string {
	return fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q}\n", a.URL)
}

// Calls lists the tools that have been called, in order.
func (a *App) Calls() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

func (a *App) record(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			a.mu.Lock()
			a.calls = append(a.calls, call.Params.Name)
			a.mu.Unlock()
		}
		return next(ctx, method, request)
	}
}

// BothEras serves 2026-07-28 without sessions, and the 2025 revisions with them.
func BothEras(server *mcp.Server) http.Handler {
	get := func(*http.Request) *mcp.Server { return server }
	stateless := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	sessions := mcp.NewStreamableHTTPHandler(get, nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= Revision2026 {
			stateless.ServeHTTP(w, r)
		} else {
			sessions.ServeHTTP(w, r)
		}
	})
}

// Serve serves a handler on loopback until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}
