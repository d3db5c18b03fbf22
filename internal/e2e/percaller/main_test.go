// Package percaller_test puts the built binary before apps at which each caller has an account of its own.
package percaller_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/accounttest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newNotes is an MCP app of 2025 behind OAuth. Its tool whoami says whom a session was opened for, and whose token came now.
func newNotes(t *testing.T) *accounttest.App {
	return accounttest.Start(t, harness.Only2025(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		opener, server := r.Header.Get(accounttest.PersonHeader), mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
		names := []string{"whoami"}
		if opener == "ann" {
			names = append(names, "administer")
		}
		for _, name := range names {
			server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
				func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: opener + " " + call.Extra.Header.Get(accounttest.PersonHeader)}}}, nil
				})
		}
		return server
	}, nil)))
}

func notesConfig(app *accounttest.App, more string) string {
	return fmt.Sprintf("upstreams:\n  notes: {type: mcp, url: %q, per_caller: {oauth: {}}%s}\n", app.URL+"/mcp", more)
}

// linkIn returns the link of a call that needs a sign-in, as a model would find it.
func linkIn(t *testing.T, result *mcp.CallToolResult) string {
	t.Helper()
	text := harness.Text(result)
	at := strings.Index(text, "http://")
	if harness.Refusal(result) != "sign-in-needed" || at < 0 {
		t.Fatalf("the call got no link: %s", text)
	}
	return text[at:]
}

// connect takes a browser from a link to the app and back.
func connect(s *harness.Server, app *accounttest.App, link, token, person string) *forms.Page {
	browser := forms.New(nil, s.URL)
	away := browser.Open(link).Submit("password", token).Submit("connect", "notes")
	if away.Leaves == nil {
		return away
	}
	return browser.Open(app.Allow(away.Leaves, person).String())
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %s", part, text)
		}
	}
}

func wantCall(t *testing.T, session *mcp.ClientSession, tool string, arguments any, want string) {
	t.Helper()
	wantText(t, harness.Text(harness.Call(t, session, tool, arguments)), want)
}

func wantTools(t *testing.T, session *mcp.ClientSession, want string) {
	t.Helper()
	if got := strings.Join(harness.Tools(t, session), " "); got != want {
		t.Fatalf("the tools are %q, not %q", got, want)
	}
}
