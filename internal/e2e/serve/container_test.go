package serve_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// mountWithFSGroup does to a volume what the kubelet does at each start of a pod.
func mountWithFSGroup(t *testing.T, volume string, group int) {
	t.Helper()
	err := filepath.Walk(volume, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mode := info.Mode() | 0o660
		if info.IsDir() {
			mode |= fs.ModeSetgid | 0o110
		}
		return errors.Join(os.Lchown(path, -1, group), os.Chmod(path, mode))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestInAPod(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Missing(t, "only root can make a volume that is root's")
	}
	const nobody = 65534
	app, volume := newApp(t), t.TempDir()
	if err := os.Chmod(volume, 0o755); err != nil {
		t.Fatal(err)
	}
	s := harness.New(t, harness.Options{Config: app.Config() + "data_dir: " + volume, Unprivileged: true})
	mountWithFSGroup(t, volume, nobody)
	s.Start()
	token := s.Token("ci")
	entries, _ := os.ReadDir(volume)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is %v", entry.Name(), info.Mode())
		}
	}
	wantStatus(t, s.Do(http.MethodGet, "/readyz", "", "Host: 10.244.1.7:8780"), http.StatusOK, "ok")
	wantStatus(t, s.Do(http.MethodGet, "/.well-known/oauth-authorization-server", "", "Host: 10.244.1.7:8780"), http.StatusForbidden, "Host")

	s.Stop()
	mountWithFSGroup(t, volume, nobody)
	s.Start()
	wantRule(t, s.Connect(harness.Client{Token: token}), "echo", `{"text":"hi"}`, "")
}
