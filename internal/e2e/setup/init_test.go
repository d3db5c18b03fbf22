package setup

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/giteatest"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

// printed finds what the person would copy.
func printed(t *testing.T, out harness.Output, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(out.Stdout)
	if found == nil {
		t.Fatalf("nothing fits %s in:\n%s%s", pattern, out.Stdout, out.Stderr)
	}
	return found[1]
}

const claudeCodesToken = `claude mcp add .*Bearer (\S+)'`

func TestOneCommandGivesTLSACommitAndAnApproval(t *testing.T) {
	k := kannatest.Start(t, kannatest.Options{})
	project, httpAddr := k.NewProject(), harness.FreeAddr(t)
	project.InitGit()
	s := harness.New(t, harness.Options{})
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: httpAddr, TLSAddr: s.Addr})
	// Only init is given Kanna's password. The server has to find it beside the configuration.
	out := harness.New(t, harness.Options{Env: []string{"KANNA_PASSWORD=" + k.Password}}).Run("init", k.URL, "--config", filepath.Join(s.Dir, "postern.yaml"),
		"--domain", "mcp.example.com", "--listen", s.Addr, "--acme-directory", authority.Directory, "--acme-ca-file", authority.CAFile, "--acme-http-listen", httpAddr)
	expect(t, out, 0, "Upstreams: kanna", "postern serve")
	if info, err := os.Stat(filepath.Join(s.Dir, "postern.env")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the secrets file: %v, %v", info, err)
	}
	s.Start()
	harness.Eventually(t, "status to find all well", func() bool { return s.Run("status").Code == 0 })
	s.URL, s.HTTP.Transport = printed(t, out, `claude mcp add .* '(\S+)/mcp'`), authority.Transport(s.Addr)

	chat := project.NewChat()
	project.Write("README.md", "Hello\n")
	session := s.Connect(harness.Client{Token: printed(t, out, claudeCodesToken)})
	harness.Call(t, session, "commit_changes", kannatest.Object{"chatId": chat, "paths": []string{"README.md"}, "summary": "Say hello", "mode": "commit_only"})
	if subject := project.Git("log", "-1", "--format=%s"); !strings.Contains(subject, "Say hello") {
		t.Errorf("the last commit is %q", subject)
	}

	codex := s.Connect(harness.Client{Token: printed(t, out, `POSTERN_TOKEN='(\S+)'`)})
	deleted := make(chan error, 1)
	remove := &mcp.CallToolParams{Name: "delete_chat", Arguments: kannatest.Object{"chatId": chat}}
	go func() {
		_, err := codex.CallTool(t.Context(), remove)
		deleted <- err
	}()
	harness.Eventually(t, "the call to wait", func() bool { return strings.Contains(s.MustRun("approvals", "list"), "token:codex") })
	exists := func() bool { return k.Read("chat", kannatest.Object{"chatId": chat}).Text("runtime.projectId") != "" }
	if !exists() {
		t.Fatal("the chat was deleted without approval")
	}
	console := forms.New(s.HTTP.Transport, s.URL)
	console.Open(s.URL+"/console").Submit("password", printed(t, out, `Password: (\S+)`))
	console.Open(s.URL+"/console/approvals").Submit("verdict", "approve")
	harness.Eventually(t, "the chat to be deleted", func() bool { return !exists() })
	if err := <-deleted; err != nil {
		t.Error(err)
	}
}

func TestInitRecognisesAnMCPServerOfEachKind(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	server.AddTool(&mcp.Tool{Name: "note", InputSchema: map[string]any{"type": "object"}}, nil)
	at := func(path string, handler http.Handler) string {
		routes := http.NewServeMux()
		routes.Handle(path, handler)
		return harness.Serve(t, routes)
	}
	const token = "the-apps-own-token"
	locked := at("/v1/tools", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}).ServeHTTP(w, r)
	})) + "/v1/tools"
	for name, options := range map[string]harness.Options{
		"an address alone": {Args: []string{strings.TrimPrefix(at("/mcp", harness.BothEras(server)), "http://")}},
		"HTTP+SSE":         {Args: []string{at("/sse", mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil))}},
		"with a token":     {Args: []string{locked}, Env: []string{"UPSTREAM_TOKEN=" + token}},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.New(t, harness.Options{Env: options.Env})
			out := s.Run("init", options.Args[0], "--listen", s.Addr)
			s.Start()
			if tools := harness.Tools(t, s.Connect(harness.Client{Token: printed(t, out, claudeCodesToken)})); !slices.Equal(tools, []string{"note"}) {
				t.Errorf("got %q", tools)
			}
		})
	}

	s := harness.New(t, harness.Options{})
	expect(t, s.Run("init", locked), 1, "asks for a credential", "UPSTREAM_TOKEN")
	expect(t, s.Run("init", at("/other", http.NotFoundHandler())), 1, "is not an MCP server, Kanna or an OpenAPI document")
	expect(t, s.Run("init", "http://"+s.Addr), 1, "nothing answers at")
	expect(t, s.Run("init", kannatest.Start(t, kannatest.Options{}).URL), 1, "this Kanna has a password", "KANNA_PASSWORD")
	expect(t, s.Run("init"), 1, "name what Postern should guard")
	if left, _ := os.ReadDir(s.Dir); len(left) > 0 {
		t.Errorf("a failure left %v behind", left)
	}
}

func TestInitOverwritesOnlyWhenTold(t *testing.T) {
	t.Parallel()
	const mine = "# my own work\n"
	s := harness.New(t, harness.Options{Files: map[string]string{
		"postern.yaml": mine, "postern.env": "MINE=kept", "mcp.json": `{"mcpServers": {"app": {"url": "` + harness.NewApp(t).URL + `"}}}`,
	}})
	text := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(s.Dir, name))
		return string(content)
	}
	command := []string{"init", "--from", "mcp.json", "--listen", s.Addr, "--client", "claude-code"}
	expect(t, s.Run(command...), 1, "would replace postern.yaml", "--force")
	expect(t, s.Run(append(command, "--dry-run")...), 0, "admin_password: ${POSTERN_ADMIN}")
	if text("postern.yaml") != mine || text("postern.env") != "MINE=kept" {
		t.Fatal("a file was changed")
	}
	first := s.Run(append(command, "--force")...)
	if text("postern.yaml~") != mine || !strings.HasPrefix(text("postern.env"), "MINE=kept\n") || strings.Contains(first.Stdout, "Cursor") {
		t.Errorf("something was lost, or another client was set up:\n%s", first.Stdout)
	}
	expect(t, s.Run(command...), 0, "its token still works", printed(t, first, `Password: (\S+)`))
	s.Start()
	if tools := harness.Tools(t, s.Connect(harness.Client{Token: printed(t, first, claudeCodesToken)})); len(tools) == 0 {
		t.Error("the first token lists no tools")
	}
}

func TestInitFindsARealAppsOpenAPIDocument(t *testing.T) {
	t.Parallel()
	gitea := giteatest.Start(t)
	ann := gitea.User("ann")
	s := harness.New(t, harness.Options{Env: []string{"UPSTREAM_TOKEN=" + ann.Token}})
	out := s.Run("init", gitea.URL, "--listen", s.Addr)
	expect(t, out, 0, "Upstreams: gitea", gitea.URL+"/api/v1")
	s.Start()
	session := s.Connect(harness.Client{Token: printed(t, out, claudeCodesToken)})
	if answer := harness.Text(harness.Call(t, session, "gitea_read", map[string]any{"tool": "userGetCurrent"})); !strings.Contains(answer, `"login":"ann"`) {
		t.Errorf("got %s", answer)
	}
}

func TestThePrintedCommandTakesAnyFileName(t *testing.T) {
	t.Parallel()
	out := harness.New(t, harness.Options{}).Run("init", "unix:/run/app.sock", "--config", filepath.Join(t.TempDir(), "Ann's $apps.yaml"))
	expect(t, out, 0, "postern serve --config '", `/Ann'\''s $apps.yaml'`)
}
