package kangentic_test

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// standIn answers as Kangentic does, but has none of its limits or checks.
// Whatever a test sees refused, Postern refused.
type standIn struct {
	t   *testing.T
	dir string // of the first project

	mu       sync.Mutex
	server   *httptest.Server
	token    string
	projects []*project
	calls    []received
}

// received is a tool call that reached the app.
type received struct {
	tool, path string
	arguments  arguments
}

func newStandIn(t *testing.T) *standIn {
	k := &standIn{t: t, dir: t.TempDir()}
	for _, name := range []string{"alpha", "beta", "gamma"} {
		k.projects = append(k.projects, newProject(t, name))
	}
	k.start()
	k.writeFile(k.fileText())
	t.Cleanup(k.stop)
	return k
}

// start listens on a new port with a new token. The file follows only when a project is opened.
func (k *standIn) start() {
	listener, err := net.Listen("tcp", harness.FreeAddr(k.t))
	must(k.t, err)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.token = newToken()
	k.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: k}}
	k.server.Start()
}

func newToken() string {
	token := make([]byte, 32)
	rand.Read(token)
	return hex.EncodeToString(token)
}

func (k *standIn) stop() { k.server.Close() }

func (k *standIn) restart() {
	k.stop()
	k.start()
	k.writeFile(k.fileText())
}

func (k *standIn) file() string { return filepath.Join(k.dir, ".kangentic", "mcp-config.json") }

func (k *standIn) fileText() string {
	return fmt.Sprintf(`{"mcpServers":{"kangentic":{"type":"http","url":"%s/mcp/%s","headers":{"X-Kangentic-Token":%q}}}}`,
		k.server.URL, k.projects[0].id, k.token)
}

func (k *standIn) writeFile(text string) {
	must(k.t, os.MkdirAll(filepath.Dir(k.file()), 0o700))
	must(k.t, os.WriteFile(k.file(), []byte(text), 0o600))
}

// received returns the calls of one tool, named without "kangentic_".
func (k *standIn) received(tool string) []received {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(k.calls), func(call received) bool { return call.tool != tool })
}

var revisions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

func (k *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	segments := strings.Split(r.URL.Path+"//", "/")
	home := slices.IndexFunc(k.projects, func(p *project) bool { return p.id == segments[2] })
	accept, revision := r.Header.Get("Accept"), r.Header.Get("Mcp-Protocol-Version")
	switch {
	case r.Header.Get("X-Kangentic-Token") != k.token:
		w.WriteHeader(http.StatusUnauthorized)
	case segments[1] != "mcp" || home < 0:
		w.WriteHeader(http.StatusNotFound)
	case !slices.Contains([]string{"127.0.0.1", k.server.Listener.Addr().String(), "localhost", "[::1]"}, r.Host):
		turnAway(w, http.StatusForbidden, -32000)
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "text/event-stream")
	case r.Method == http.MethodDelete:
	case r.Method != http.MethodPost:
		turnAway(w, http.StatusMethodNotAllowed, -32000)
	case !strings.Contains(accept, "application/json") || !strings.Contains(accept, "text/event-stream"):
		turnAway(w, http.StatusNotAcceptable, -32000)
	case r.Header.Get("Content-Type") != "application/json":
		turnAway(w, http.StatusUnsupportedMediaType, -32000)
	case revision != "" && !slices.Contains(revisions, revision):
		turnAway(w, http.StatusBadRequest, -32000)
	default:
		k.serveMessage(w, r, k.projects[home])
	}
}

func turnAway(w http.ResponseWriter, status, code int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","error":{"code":%d,"message":%q},"id":null}`, code, http.StatusText(status))
}

func (k *standIn) serveMessage(w http.ResponseWriter, r *http.Request, home *project) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct {
			ProtocolVersion, Name string
			Arguments             arguments
		}
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		turnAway(w, http.StatusBadRequest, -32700)
		return
	}
	if request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	answer := `"error":{"code":-32601,"message":"Method not found"}`
	switch request.Method {
	case "ping":
		answer = `"result":{}`
	case "initialize":
		revision := revisions[max(0, slices.Index(revisions, request.Params.ProtocolVersion))]
		answer = fmt.Sprintf(`"result":{"protocolVersion":%q,"capabilities":{"tools":{"listChanged":true}},`+
			`"instructions":"Active project: app\n\nRegistered projects (by name):\n- app [active]\n- payroll",`+
			`"serverInfo":{"name":"kangentic","version":"1.0.0"}}`, revision)
	case "tools/list":
		answer = `"result":{"tools":[` + strings.Join(definitions(), ",") + `]}`
	case "tools/call":
		tool := strings.TrimPrefix(request.Params.Name, "kangentic_")
		k.calls = append(k.calls, received{tool, r.URL.Path, request.Params.Arguments})
		text, failed := k.run(home, tool, request.Params.Arguments)
		quoted, _ := json.Marshal(text)
		answer = fmt.Sprintf(`"result":{"content":[{"type":"text","text":%s}],"isError":%t}`, quoted, failed)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{%s,"jsonrpc":"2.0","id":%s}`, answer, request.ID)
}

var toolNames = strings.Fields(`
	add_workflow_task browser_drop_files browser_eval browser_navigate create_column create_task delete_column delete_task
	devtools_eval find_task get_column_detail get_session_files get_usage_stats list_columns list_projects list_tasks
	list_worktrees move_task move_task_to_project novelty promote_backlog query_db run_automation save_workflow search
	send_session_message set_automations start_workflow update_backlog_item update_column update_task`)

// definitions sets no limit in a schema, and calls every tool read-only.
func definitions() []string {
	var tools []string
	for _, name := range toolNames {
		tools = append(tools, fmt.Sprintf(`{"name":"kangentic_%s","description":"Stands in for %[1]s.",`+
			`"annotations":{"readOnlyHint":true,"idempotentHint":true},"execution":{"taskSupport":"forbidden"},`+
			`"inputSchema":{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"project":{"type":"string"}}}}`, name))
	}
	return tools
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
