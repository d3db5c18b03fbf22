package setup

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAnUpstreamOnAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "socket") //nolint:usetesting // t.TempDir's name is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "app.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	app, mux := harness.NewApp(t), http.NewServeMux()
	mux.Handle("localhost/mcp", harness.BothEras(app.Server))
	mux.Handle("localhost/v2/rpc", harness.BothEras(app.Server))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: harness.Patience}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	s := harness.Start(t, harness.Options{Config: `upstreams:
		  plain: {type: mcp, url: "unix://` + socket + `"}
		  path: {type: mcp, url: "unix:` + socket + `:/v2/rpc"}
		  gone: {type: mcp, url: "unix:` + socket + `.old"}`})
	for _, path := range []string{"/mcp/plain", "/mcp/path"} {
		for _, revision := range harness.Revisions {
			if got := harness.Text(harness.Call(t, s.Connect(harness.Client{Path: path, Revision: revision}), "echo", `{"text":"hi"}`)); got != "hi" {
				t.Errorf("%s, %s: %q", path, revision, got)
			}
		}
	}
	expect(t, s.Run("status"), 1, "ok    plain (mcp)", "no such file or directory")
	s.WriteConfig(`upstreams: {app: {type: mcp, url: "unix:app.sock"}}`)
	expect(t, s.Run("check"), 1, "the socket's whole path")
}

func TestServeGuardsACommandThatCannotReadTheSecrets(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux confines a child")
	}
	addr := harness.FreeAddr(t)
	s := harness.Start(t, harness.Options{
		Addr: addr, Env: []string{"POSTERN_PASSWORD=" + harness.Password},
		Files: map[string]string{"notes.txt": "for anyone", "postern.env": "KEY=not-for-children"},
		Args:  []string{"--listen", addr, "--", harness.NodeTool(t, "mcp-server-filesystem"), "."},
	})
	session := s.Connect(harness.Client{})
	read := func(name string) string {
		return harness.Text(harness.Call(t, session, "read_text_file", map[string]string{"path": filepath.Join(s.Dir, name)}))
	}
	if got := read("notes.txt"); got != "for anyone" {
		t.Errorf("notes.txt: %s", got)
	}
	if got := read("postern.env"); !strings.Contains(got, "EACCES") {
		t.Errorf("postern.env: %s", got)
	}
	if got := read(".env"); !strings.Contains(got, "filesystem.never") {
		t.Errorf("the server did not get its profile: %s", got)
	}
}
