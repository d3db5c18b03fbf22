package differential

import (
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

//go:embed testdata/loopback.mjs
var loopbackGuard []byte

// server is an npm package. In its command and env, DIR stands for a scratch folder and PORT for its port.
type server struct {
	Name string `json:"name"`
	// ListOnly is for a server whose tools need a browser, or an API that cannot be moved to loopback.
	ListOnly bool `json:"listOnly"`
	// Arguments replaces the made-up ones of a tool or prompt. Nil leaves a tool out.
	Arguments map[string]any `json:"arguments"`

	command string
	env     map[string]string
	http    bool
}

func servers(api string) []server {
	type env = map[string]string
	type object = map[string]any
	key := "dummy" + rand.Text()
	return []server{
		{Name: "everything", http: true, command: "mcp-server-everything streamableHttp", env: env{"PORT": "PORT"}, Arguments: object{
			"gzip-file-as-resource":          object{"name": "a.gz", "data": "data:text/plain,hello", "outputType": "resource"},
			"trigger-long-running-operation": object{"duration": 1, "steps": 2},
			"resource-prompt":                object{"resourceType": "Text", "resourceId": "1"},
			// These start timers that name the session, or take seconds as a task.
			"toggle-simulated-logging": nil, "toggle-subscriber-updates": nil, "simulate-research-query": nil,
		}},
		{Name: "context7", http: true, command: "context7-mcp --transport http --port PORT", env: env{"CONTEXT7_API_URL": api, "OTEL_SDK_DISABLED": "true"}},
		{Name: "notion", http: true, command: "notion-mcp-server --transport http --port PORT --unsafe-disable-auth",
			env: env{"BASE_URL": api, "OPENAPI_MCP_HEADERS": `{"Authorization":"Bearer ` + key + `"}`}}, // given NOTION_TOKEN, it asks Notion itself at its start
		{Name: "filesystem", command: "mcp-server-filesystem DIR"},
		{Name: "memory", command: "mcp-server-memory", env: env{"MEMORY_FILE_PATH": "DIR/memory.jsonl"}},
		{Name: "thinking", command: "mcp-server-sequential-thinking", env: env{"DISABLE_THOUGHT_LOGGING": "true"}},
		{Name: "dokploy", command: "dokploy-mcp", env: env{"DOKPLOY_URL": api, "DOKPLOY_API_KEY": key}},
		{Name: "gitlab", command: "mcp-gitlab", env: env{
			"GITLAB_API_URL": api + "/api/v4", "GITLAB_PERSONAL_ACCESS_TOKEN": key, "GITLAB_DISABLE_VERSION_CHECK": "true",
			"GITLAB_TOOLSETS": "merge_requests,issues,repositories,pipelines", "LOG_LEVEL": "error",
		}},
		{Name: "supabase", command: "mcp-server-supabase --features account,database,debugging,development,functions,branching,storage --api-url " + api,
			env: env{"SUPABASE_ACCESS_TOKEN": key}},
		{Name: "playwright", ListOnly: true, command: "playwright-mcp --headless"},
		{Name: "github", ListOnly: true, command: "mcp-server-github"},
		{Name: "slack", ListOnly: true, command: "mcp-server-slack", env: env{"SLACK_BOT_TOKEN": key, "SLACK_TEAM_ID": "T0"}},
	}
}

// launch says how to start or reach one copy of a server, both to Postern and to the client.
type launch struct {
	URL     string            `json:"url,omitempty"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	Prefix  string            `json:"prefix,omitempty"`
}

func (s server) child(t *testing.T, port string) launch {
	l := launch{Dir: filepath.Join(t.TempDir(), "scratch"), Env: map[string]string{}}
	must(t, os.Mkdir(l.Dir, 0o700))
	fill := strings.NewReplacer("DIR", l.Dir, "PORT", port)
	l.Command = []string{harness.Need(t, "node"), "--import", "data:text/javascript;base64," + base64.StdEncoding.EncodeToString(loopbackGuard)}
	for i, word := range strings.Fields(s.command) {
		if word = fill.Replace(word); i == 0 {
			word = harness.NodeTool(t, word)
		}
		l.Command = append(l.Command, word)
	}
	for name, value := range s.env {
		if strings.HasPrefix(value, "DIR") || value == "PORT" { // a random key may have those letters too
			value = fill.Replace(value)
		}
		l.Env[name] = value
	}
	return l
}

// serve starts a server that speaks HTTP.
func (s server) serve(t *testing.T) launch {
	addr := harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	l := s.child(t, port)
	process := exec.CommandContext(t.Context(), l.Command[0], l.Command[1:]...)
	process.Dir, process.Env = l.Dir, []string{"HOME=" + l.Dir}
	for name, value := range l.Env {
		process.Env = append(process.Env, name+"="+value)
	}
	must(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // the test's end has killed it
	harness.Eventually(t, s.Name+" to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return launch{URL: "http://" + addr + "/mcp"}
}

// startAPI stands in for every service behind the servers. It echoes each request, and /seen gives those since it was last asked.
func startAPI(t *testing.T) (url string) {
	var mu sync.Mutex
	seen := []string{}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := fmt.Sprintf("%s %s %s", r.Method, r.URL, body)
		if _, boundary, multipart := strings.Cut(r.Header.Get("Content-Type"), "boundary="); multipart {
			request = strings.ReplaceAll(request, boundary, "")
		}
		mu.Lock()
		defer mu.Unlock()
		var answer any = map[string]any{"id": 1, "name": "thing", "request": request, "results": []any{}}
		if r.URL.Path == "/seen" {
			answer, seen = seen, []string{}
		} else {
			seen = append(seen, request)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(api.Close)
	return api.URL
}
