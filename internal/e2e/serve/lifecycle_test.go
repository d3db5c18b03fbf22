package serve_test

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestFirstStartShowsAPasswordOnce(t *testing.T) {
	t.Parallel()
	addr := harness.FreeAddr(t)
	s := harness.Start(t, harness.Options{Addr: addr, Args: []string{"--upstream", newApp(t).URL, "--listen", addr}})
	shown := regexp.MustCompile(`Password: (\S{20,})`).FindStringSubmatch(s.Log())
	if shown == nil {
		t.Fatal("no password was shown")
	}
	wantStatus(t, echo(s), http.StatusUnauthorized, "")
	wantStatus(t, echo(s, bearer(shown[1])), http.StatusOK, "hello")
	if !s.Reload() {
		t.Error("SIGHUP failed without a file")
	}
	s.Restart()
	wantStatus(t, echo(s, bearer(shown[1])), http.StatusOK, "hello")
	if log := s.Log(); strings.Count(log, "Password:") != 1 || strings.Count(log, shown[1]) != 1 {
		t.Error("a password was shown again")
	}

	err := filepath.Walk(s.DataDir, func(path string, info os.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if content, _ := os.ReadFile(path); info.Mode().Perm()&0o077 != 0 || strings.Contains(string(content), shown[1]) {
			t.Errorf("%s (%s) is open to others, or holds the password", path, info.Mode())
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestSecondServerOnADataDirectoryChangesNothing(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	second := harness.New(t, harness.Options{Config: app.Config() + "auth: {password: another-long-password}\ndata_dir: " + s.DataDir})
	if out := second.Run("serve"); out.Code != 1 || !strings.Contains(out.Stderr, "its own data_dir") {
		t.Errorf("the second server exited with %d: %s", out.Code, out.Stderr)
	}
	if out := s.Run("serve"); out.Code != 1 || !strings.Contains(out.Stderr, s.Addr+" is in use") {
		t.Errorf("a server on the same port exited with %d: %s", out.Code, out.Stderr)
	}
	s.Restart()
	wantStatus(t, echo(s), http.StatusOK, "hello")
	if changes := s.Audit("password_changed"); len(changes) > 0 {
		t.Errorf("the second server changed the password: %v", changes)
	}
}

func TestSIGTERMDrainsCallsUnderWay(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	slow := addSlowTool(t, app)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	slow.start(t, s.Connect(harness.Client{Options: listening}))
	s.Signal(syscall.SIGTERM)
	s.WaitLog("draining")
	wantStatus(t, echo(s), http.StatusServiceUnavailable, "shutting down")
	slow.finish(t)
	if code := s.Wait(); code != 0 {
		t.Errorf("exited with %d", code)
	}
	wantCalls(t, app, "slow")
	head := regexp.MustCompile(`head=(\w+)`).FindStringSubmatch(s.Log())
	if head == nil {
		t.Fatal("the chain's head was not logged at exit")
	}
	s.MustRun("audit", "verify", "--head", head[1])
}

func wantSlowOutcome(t *testing.T, s *harness.Server, want string) {
	t.Helper()
	var outcomes []string
	for _, event := range s.Audit("call") {
		if event.Text("tool") == "slow" {
			outcomes = append(outcomes, event.Text("outcome"))
		}
	}
	if got := strings.Join(outcomes, " "); got != want {
		t.Errorf("the slow call was audited as %q, want %q", got, want)
	}
}

func TestNotReadyWhileTheAuditLogCannotBeWritten(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	s.Stop()
	// A log that is due for rotation, and something in the way of that.
	obstacle := fillAuditFile(t, s)
	s.Start()
	if err := os.Mkdir(obstacle, 0o700); err != nil {
		t.Fatal(err)
	}
	session := s.Connect(harness.Client{})
	harness.Eventually(t, "the audit file to fill", func() bool {
		s.Post("/mcp", callBody("write", `{}`), callHeaders("write")...)
		return s.Do(http.MethodGet, "/readyz", "").Status != http.StatusOK
	})
	wantStatus(t, s.Do(http.MethodGet, "/readyz", ""), http.StatusServiceUnavailable, "audit log")
	wantStatus(t, s.Do(http.MethodGet, "/healthz", ""), http.StatusOK, "ok")

	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	wantStatus(t, s.Do(http.MethodGet, "/readyz", ""), http.StatusOK, "ok")
	wantRule(t, session, "write", nil, "")
}

// fillAuditFile leaves room for a few more events, and returns the name that the file will be rotated to.
func fillAuditFile(t *testing.T, s *harness.Server) string {
	t.Helper()
	dir := filepath.Join(s.DataDir, "audit")
	log, err := audit.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for range 20 {
		if err := log.Append("filler", map[string]string{"text": strings.Repeat("x", 512<<10-600)}); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "audit-000000000001.jsonl")
}
