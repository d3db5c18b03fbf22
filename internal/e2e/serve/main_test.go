// Package serve_test tests `postern serve` from outside: its listener, its guards and its signals.
package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// callBody and callHeaders are a 2026-07-28 tools/call, for tests that look at HTTP itself.
func callBody(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{`+
		`"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{}}}}`, tool, arguments, harness.Revision2026)
}

func callHeaders(tool string, more ...string) []string {
	return append([]string{"Mcp-Protocol-Version: " + harness.Revision2026, "Mcp-Method: tools/call", "Mcp-Name: " + tool}, more...)
}

// echo calls that tool at /mcp. The headers given replace the usual ones.
func echo(s *harness.Server, headers ...string) harness.Response {
	return s.Post("/mcp", callBody("echo", `{"text":"hello"}`), callHeaders("echo", headers...)...)
}

func bearer(secret string) string { return "Authorization: Bearer " + secret }

func wantStatus(t *testing.T, response harness.Response, status int, inBody string) {
	t.Helper()
	if response.Status != status || !strings.Contains(response.Body, inBody) {
		t.Errorf("got %d %s\nwant %d with %q", response.Status, response.Body, status, inBody)
	}
}

func wantHeader(t *testing.T, response harness.Response, name string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got := response.Header.Get(name); !strings.Contains(strings.ToLower(got), strings.ToLower(part)) {
			t.Errorf("%s is %q, want %q in it", name, got, part)
		}
	}
}

func wantCalls(t *testing.T, app *harness.App, want ...string) {
	t.Helper()
	if got := app.Calls(); !slices.Equal(got, want) {
		t.Errorf("the app saw %q, want %q", got, want)
	}
}

// wantRule calls a tool, and expects a refusal by that rule, or for "" an answer.
func wantRule(t *testing.T, session *mcp.ClientSession, tool string, arguments any, rule string) *mcp.CallToolResult {
	t.Helper()
	result := harness.Call(t, session, tool, arguments)
	if got := harness.Refusal(result); got != rule || result.IsError != (rule != "") {
		t.Errorf("%s %v: got the rule %q (%s), want %q", tool, arguments, got, harness.Text(result), rule)
	}
	return result
}

// newApp has echo, which reads, and write and wipe, which return their arguments.
func newApp(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	same := func(_ context.Context, arguments json.RawMessage) string { return string(arguments) }
	app.Tool("write", &mcp.ToolAnnotations{DestructiveHint: new(false)}, same)
	app.Tool("wipe", nil, same)
	return app
}

// listening makes a client of either era hold a stream.
var listening = &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {}}

// slowCall is a call to the tool "slow", which waits in the app until it is let go.
type slowCall struct {
	arrived chan struct{}
	letGo   func()
	answer  chan string
}

func addSlowTool(t *testing.T, app *harness.App) *slowCall {
	released := make(chan struct{})
	call := &slowCall{arrived: make(chan struct{}), letGo: sync.OnceFunc(func() { close(released) }), answer: make(chan string, 1)}
	t.Cleanup(call.letGo)
	app.Tool("slow", nil, func(context.Context, json.RawMessage) string {
		close(call.arrived)
		<-released
		return "finished"
	})
	return call
}

// start returns once the app has the call.
func (c *slowCall) start(t *testing.T, session *mcp.ClientSession) {
	t.Helper()
	go func() {
		if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "slow"}); err != nil {
			c.answer <- err.Error()
		} else {
			c.answer <- harness.Text(result)
		}
	}()
	c.awaitArrival(t)
}

func (c *slowCall) awaitArrival(t *testing.T) {
	t.Helper()
	select {
	case <-c.arrived:
	case answer := <-c.answer:
		t.Fatalf("the slow call never reached the app: %s", answer)
	}
}

func (c *slowCall) finish(t *testing.T) {
	t.Helper()
	c.letGo()
	if answer := <-c.answer; answer != "finished" {
		t.Errorf("the call that was under way got: %s", answer)
	}
}
