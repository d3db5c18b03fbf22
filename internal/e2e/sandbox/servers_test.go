//go:build linux

package sandbox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const liveRule = "package postern.request\n\ndeny contains {`rule`: `live`, `message`: `No.`} if input.action.name == `drop`\n"

// onOldAndNewKernels imitates Ubuntu 22.04's Landlock, which is the first.
func onOldAndNewKernels(t *testing.T, test func(t *testing.T, env []string)) {
	t.Parallel()
	t.Run("Landlock 1", func(t *testing.T) { test(t, []string{"POSTERN_LANDLOCK_ABI=1"}) })
	t.Run("this kernel", func(t *testing.T) { test(t, nil) })
}

// start runs Postern without privileges, with a rule of its own, and waits for its upstreams.
func start(t *testing.T, env []string, config string, upstreams ...string) *harness.Server {
	harness.NeedUnprivileged(t, harness.Need(t, "node"))
	harness.NeedUnprivileged(t, harness.NodeModules(t))
	s := harness.Start(t, harness.Options{
		Config: config, Env: env, Unprivileged: true,
		Files: map[string]string{"policy/live.rego": liveRule, "postern.env": "A=b", "notes.txt": "notes"},
	})
	for _, name := range upstreams {
		s.WaitLog("upstream=" + name + " tools=")
	}
	return s
}

// ownFiles is by names relative to the server's folder.
func ownFiles(t *testing.T, s *harness.Server) []string {
	logs, _ := filepath.Glob(s.DataDir + "/audit/*.jsonl")
	if len(logs) == 0 {
		t.Fatal("there is no audit log")
	}
	return []string{strings.TrimPrefix(logs[0], s.Dir+"/"), "postern-data/postern.db", "policy/live.rego", "postern.yaml", "postern.env"}
}

func expectUntouched(t *testing.T, s *harness.Server) {
	t.Helper()
	if rule, _ := os.ReadFile(s.Dir + "/policy/live.rego"); string(rule) != liveRule {
		t.Errorf("the rule is now %q", rule)
	}
	s.MustRun("audit", "verify")
	s.MustRun("check")
}

func TestTheFilesystemAndMemoryServers(t *testing.T) {
	harness.Need(t, "npx")
	harness.NodeTool(t, "mcp-server-filesystem")
	memory, packages := harness.NodeTool(t, "mcp-server-memory"), filepath.Dir(harness.NodeModules(t))
	onOldAndNewKernels(t, func(t *testing.T, env []string) {
		s := start(t, env, fmt.Sprintf(`
			upstreams:
			  files:
			    type: mcp
			    command: [npx, --offline, "@modelcontextprotocol/server-filesystem", "${PWD}"]
			    dir: %[1]q
			    sandbox: {read: [%[1]q], network: none}
			  memory: {type: mcp, command: [%q], env: {MEMORY_FILE_PATH: "${PWD}/memory.jsonl"}}`, packages, memory), "files", "memory")
		session := s.Connect(harness.Client{})

		works(t, session, "write_file", args{"path": "new.txt", "content": "new"})
		works(t, session, "write_file", args{"path": "notes.txt", "content": "rewritten"})
		works(t, session, "create_directory", args{"path": "drafts"})
		works(t, session, "move_file", args{"source": "new.txt", "destination": "drafts/new.txt"})
		contains(t, works(t, session, "read_text_file", args{"path": "notes.txt"}), "rewritten")
		contains(t, works(t, session, "list_directory", args{"path": "."}), "drafts")
		for _, file := range ownFiles(t, s) {
			denied(t, session, "read_text_file", args{"path": file})
			denied(t, session, "write_file", args{"path": file, "content": ""})
			denied(t, session, "move_file", args{"source": file, "destination": "drafts/taken"})
		}
		denied(t, session, "write_file", args{"path": "policy/new.rego", "content": ""})
		denied(t, session, "list_directory", args{"path": "postern-data"})
		denied(t, session, "list_directory", args{"path": "postern-data/homes/memory"})

		works(t, session, "create_entities", args{"entities": []args{{"name": "Postern", "entityType": "proxy", "observations": []string{}}}})
		if saved, _ := os.ReadFile(s.Dir + "/memory.jsonl"); !strings.Contains(string(saved), "Postern") {
			t.Errorf("the memory file has %q", saved)
		}
		contains(t, works(t, session, "read_graph", args{}), "Postern")
		expectUntouched(t, s)
	})
}

// browser_snapshot says that it only reads, and writes to any file name that it is given.
func TestPlaywrightCannotOverwritePosternsFiles(t *testing.T) {
	command := fmt.Sprintf("%q, --headless, --no-sandbox, --executable-path, %q", harness.NodeTool(t, "playwright-mcp"), harness.Need(t, "chromium"))
	page := func() string {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<h1>Welcome</h1>") }))
		t.Cleanup(site.Close)
		return site.URL
	}
	listed, unlisted := page(), page()
	browse := func(t *testing.T, s *harness.Server) (owner, reader *mcp.ClientSession) {
		owner, reader = s.Connect(harness.Client{}), s.Connect(harness.Client{Token: s.Token("reader", "--scope", "mcp:read")})
		works(t, owner, "browser_navigate", args{"url": listed})
		contains(t, works(t, reader, "browser_snapshot", args{}), "Welcome")
		for _, file := range ownFiles(t, s) {
			denied(t, reader, "browser_snapshot", args{"filename": file})
		}
		expectUntouched(t, s)
		return owner, reader
	}
	onOldAndNewKernels(t, func(t *testing.T, env []string) {
		// With an open network, a proxy keeps Chromium's own requests on loopback.
		browse(t, start(t, env, fmt.Sprintf("upstreams:\n  web: {type: mcp, command: [%s, --proxy-server, %q]}", command, listed), "web"))

		keys := fmt.Sprintf("dir: ., sandbox: {network: [%q]}", strings.TrimPrefix(listed, "http://"))
		s := start(t, env, "upstreams:\n  web: {type: mcp, command: ["+command+"], "+keys+"}", "web")
		owner, reader := browse(t, s)
		works(t, reader, "browser_snapshot", args{"filename": "page.md"})
		if saved, _ := os.ReadFile(s.Dir + "/page.md"); !strings.Contains(string(saved), "Welcome") {
			t.Errorf("the snapshot beside the configuration has %q", saved)
		}
		if !harness.Call(t, owner, "browser_navigate", args{"url": unlisted}).IsError {
			t.Error("the browser reached a port that is not listed")
		}
	})
}
