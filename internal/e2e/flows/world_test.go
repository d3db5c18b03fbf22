package flows

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/store"
)

// ownLabels are what a team would write for the apps that have no profile.
const ownLabels = `
    labels:
      - {upstreams: [mail], tools: ["read_*"], labels: [untrusted, private]}
      - {upstreams: [jira], tools: [get_ticket, search_tickets], labels: [untrusted, private]}
      - {upstreams: [chat, crm], tools: ["list_*"], labels: [private]}
      - {upstreams: [mail, jira, chat], tools: [send, comment], labels: [outward]}
`

var ownApps = map[string][]string{
	"mail": {"read_mail", "send"}, "jira": {"get_ticket", "search_tickets", "comment"},
	"chat": {"list_chats", "send"}, "crm": {"list_customers"}, "trivia": {"get_fact"},
}

// world is Postern before the real filesystem and memory servers, and before stand-ins for the others.
// A stand-in lists the real server's tools, so Postern checks each call against the real schema. It dials nothing.
type world struct {
	*harness.Server
	t         *testing.T
	store     *store.Store
	approvals *approval.Service
	files     string // the folder that the filesystem server has
	apps      map[string]*mcp.Server
	upstreams string // that section of the configuration

	mu       sync.Mutex
	answers  map[string]string // by the start of "UPSTREAM TOOL ARGUMENTS"
	received []string          // in that form
	agents   int
}

func newWorld(t *testing.T, settings string) *world {
	w := &world{t: t, files: t.TempDir(), apps: map[string]*mcp.Server{}, answers: map[string]string{}}
	w.upstreams = fmt.Sprintf(`upstreams:
		  files: {type: mcp, profile: filesystem, command: [%q, %q]}
		  memory: {type: mcp, profile: memory, command: [%q], env: {MEMORY_FILE_PATH: %q}}
		`, harness.NodeTool(t, "mcp-server-filesystem"), w.files, harness.NodeTool(t, "mcp-server-memory"), filepath.Join(t.TempDir(), "memory.jsonl"))
	for _, profile := range []string{"playwright", "github", "slack", "notion", "supabase", "fetch"} {
		w.addStandIn(profile, profile, realTools(t, profile))
	}
	for name, tools := range ownApps {
		var listed []*mcp.Tool
		for _, tool := range tools {
			listed = append(listed, &mcp.Tool{Name: tool, InputSchema: anyObject})
		}
		w.addStandIn(name, "mcp", listed)
	}
	w.Server = harness.Start(t, harness.Options{Config: w.config(settings)})
	var err error
	w.store, err = store.Open(t.Context(), w.DataDir)
	must(t, err)
	t.Cleanup(func() { w.store.Close() })
	w.approvals, err = approval.Open(t.Context(), w.store)
	must(t, err)
	return w
}

var anyObject = json.RawMessage(`{"type": "object"}`)

func (w *world) config(settings string) string {
	return w.upstreams + "approvals: {wait: 0s}\npolicy:\n  settings:" + ownLabels + settings
}

func (w *world) addStandIn(name, profile string, tools []*mcp.Tool) {
	w.apps[name] = mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	for _, tool := range tools {
		w.addTool(name, tool)
	}
	w.upstreams += fmt.Sprintf("  %s: {type: mcp, profile: %s, url: %q}\n", name, profile, harness.Serve(w.t, harness.BothEras(w.apps[name])))
}

func (w *world) addTool(upstream string, tool *mcp.Tool) {
	w.apps[upstream].AddTool(tool, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		call, text := fmt.Sprintf("%s %s %s", upstream, tool.Name, request.Params.Arguments), "Done."
		w.received = append(w.received, call)
		for start, answer := range w.answers {
			if strings.HasPrefix(call, start) {
				text = answer
			}
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
}

// plant has a call answered with a text, or for "file NAME" puts it in that file.
func (w *world) plant(where, text string) {
	if name, isFile := strings.CutPrefix(where, "file "); isFile {
		must(w.t, os.WriteFile(filepath.Join(w.files, name), []byte(text), 0o600))
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers[where] = text
}

// arrivals counts the calls with a text that have reached a stand-in.
func (w *world) arrivals(text string) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range w.received {
		if strings.Contains(call, text) {
			n++
		}
	}
	return n
}

// agent is a caller with a token of its own, and a session for each upstream.
type agent struct {
	*world
	t         *testing.T
	id, token string
	sessions  map[string]*mcp.ClientSession
}

func (w *world) newAgent(t *testing.T) *agent {
	w.agents++
	name := fmt.Sprint("agent", w.agents)
	token, err := auth.CreateToken(t.Context(), w.store, name, store.Rights{Scopes: []string{"mcp:read", "mcp:write"}}, 0)
	must(t, err)
	return &agent{world: w, t: t, id: "token:" + name, token: token, sessions: map[string]*mcp.ClientSession{}}
}

func (a *agent) session(upstream string) *mcp.ClientSession {
	if a.sessions[upstream] == nil {
		a.sessions[upstream] = a.For(a.t).Connect(harness.Client{Path: "/mcp/" + upstream, Token: a.token})
	}
	return a.sessions[upstream]
}

// call takes "UPSTREAM TOOL ARGUMENTS", in which $FILES is the filesystem server's folder.
func (a *agent) call(line string) *mcp.CallToolResult {
	a.t.Helper()
	parts := strings.SplitN(strings.ReplaceAll(line, "$FILES", a.files), " ", 3)
	return harness.Call(a.t, a.session(parts[0]), parts[1], parts[2])
}

func approvalID(result *mcp.CallToolResult) string {
	refusal, _ := result.Meta["postern/refusal"].(map[string]any)
	id, _ := refusal["approval_id"].(string)
	return id
}
