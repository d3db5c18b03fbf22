// Package giteatest runs a real Gitea on loopback, offline: a REST app with an
// OpenAPI document, and an OAuth provider.
package giteatest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Password is that of every user.
const Password = "Scratch-gitea-123"

const nobody = 65534

const settings = `WORK_PATH = %s
[server]
HTTP_ADDR = %s
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[oauth2]
INVALIDATE_REFRESH_TOKENS = true
JWT_SIGNING_ALGORITHM = ES256
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea is a server that the test's end stops and deletes.
type Gitea struct {
	URL      string // of its pages, with no slash at the end
	API      string // what the paths of Document are below
	Document string // the URL of its Swagger 2.0 document

	t            testing.TB
	program, dir string
	admin        User

	mu       sync.Mutex
	requests []string
}

// User can sign in with [Password], or send Token as a bearer token.
type User struct{ Name, Token string }

// Start waits until a new Gitea serves. Without Gitea or git the test is skipped, or fails in CI.
func Start(t testing.TB) *Gitea {
	t.Helper()
	g := &Gitea{t: t, program: harness.Need(t, "gitea")}
	harness.Need(t, "git")
	harness.NeedUnprivileged(t, g.program)
	inner := &url.URL{Scheme: "http", Host: harness.FreeAddr(t)}
	g.URL = harness.Serve(t, g.recorder(inner))
	g.API, g.Document = g.URL+"/api/v1", g.URL+"/swagger.v1.json"
	g.prepare(inner)
	g.run("migrate")
	g.run("admin", "user", "create", "--admin", "--username", "keeper", "--password", Password, "--email", "keeper@example.com", "--must-change-password=false")

	server := g.command("web")
	var log bytes.Buffer
	server.Stdout, server.Stderr = &log, &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill() // it may have ended already
		_ = server.Wait()
		if t.Failed() {
			t.Logf("Gitea's log:\n%s", &log)
		}
	})
	harness.Eventually(t, "Gitea to start", func() bool {
		response, err := http.Get(inner.String() + "/api/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	g.admin = g.withToken("keeper")
	return g
}

// recorder stands before Gitea, whose own access log is written some time after a request.
func (g *Gitea) recorder(inner *url.URL) http.Handler {
	relay := httputil.NewSingleHostReverseProxy(inner)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		g.requests = append(g.requests, r.Method+" "+r.URL.EscapedPath())
		g.mu.Unlock()
		relay.ServeHTTP(w, r)
	})
}

// Requests lists all that has reached Gitea, each as "GET /api/v1/user".
func (g *Gitea) Requests() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

func (g *Gitea) prepare(inner *url.URL) {
	g.t.Helper()
	// Not t.TempDir, which Gitea's own user could not enter.
	dir, err := os.MkdirTemp("", "postern-gitea-")
	g.must(err)
	g.dir = dir
	g.t.Cleanup(func() { os.RemoveAll(dir) })
	file := filepath.Join(dir, "app.ini")
	g.must(os.WriteFile(file, fmt.Appendf(nil, settings, dir, inner.Hostname(), inner.Port(), g.URL), 0o600))
	if os.Geteuid() == 0 {
		g.must(os.Chown(dir, nobody, nobody))
		g.must(os.Chown(file, nobody, nobody))
	}
}

func (g *Gitea) command(args ...string) *exec.Cmd {
	command := exec.Command(g.program, append([]string{"-c", filepath.Join(g.dir, "app.ini")}, args...)...)
	command.Dir, command.Env = g.dir, []string{"HOME=" + g.dir, "PATH=" + os.Getenv("PATH"), "USER=nobody"}
	if os.Geteuid() == 0 { // Gitea refuses to run as root
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

func (g *Gitea) run(args ...string) {
	g.t.Helper()
	if output, err := g.command(args...).CombinedOutput(); err != nil {
		g.t.Fatalf("gitea %s: %v\n%s", args[0], err, output)
	}
}

// User makes someone who is no administrator, with the address NAME@example.com and a token that may do all that they may.
func (g *Gitea) User(name string) User {
	g.t.Helper()
	g.Do(g.admin, "POST", "/admin/users", map[string]any{"username": name, "password": Password, "email": name + "@example.com", "must_change_password": false}, nil)
	return g.withToken(name)
}

func (g *Gitea) withToken(name string) User {
	g.t.Helper()
	var token struct{ SHA1 string }
	g.Do(User{Name: name}, "POST", "/users/"+name+"/tokens", map[string]any{"name": "tests", "scopes": []string{"all"}}, &token)
	return User{name, token.SHA1}
}

// Repository makes an empty private repository.
func (g *Gitea) Repository(owner User, name string) {
	g.t.Helper()
	g.Do(owner, "POST", "/user/repos", map[string]any{"name": name, "private": true}, nil)
}

// OAuthClient registers a confidential client.
func (g *Gitea) OAuthClient(redirectURI string) (id, secret string) {
	g.t.Helper()
	var client struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	g.Do(g.admin, "POST", "/user/applications/oauth2", map[string]any{"name": "Postern", "redirect_uris": []string{redirectURI}, "confidential_client": true}, &client)
	return client.ID, client.Secret
}

// Do sends a request that has to succeed to a path below API. Both body and answer are JSON, or nil.
func (g *Gitea) Do(as User, method, path string, body, answer any) {
	g.t.Helper()
	var sent []byte
	var err error
	if body != nil {
		sent, err = json.Marshal(body)
		g.must(err)
	}
	request, err := http.NewRequest(method, g.API+path, bytes.NewReader(sent))
	g.must(err)
	request.Header.Set("Content-Type", "application/json")
	if request.Header.Set("Authorization", "Bearer "+as.Token); as.Token == "" {
		request.SetBasicAuth(as.Name, Password)
	}
	response, err := http.DefaultClient.Do(request)
	g.must(err)
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	g.must(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		g.t.Fatalf("%s %s: %s\n%s", method, path, response.Status, got)
	}
	if answer != nil {
		g.must(json.Unmarshal(got, answer))
	}
}

func (g *Gitea) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}
