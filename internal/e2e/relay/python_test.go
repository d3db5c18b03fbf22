package relay

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// A method that it does not know ends a child of the Python SDK 1.9, and breaks a stateless HTTP server for good.
func TestServersOfThePythonSDK19Work(t *testing.T) {
	t.Parallel()
	python := os.Getenv("POSTERN_TEST_PYTHON")
	if python == "" {
		harness.Missing(t, "POSTERN_TEST_PYTHON does not name a Python that has mcp 1.9.1")
	}
	script, err := filepath.Abs("testdata/server.py")
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("upstreams:\n  child: {type: mcp, command: [%q, %q, stdio]}\n", python, script) +
		fmt.Sprintf("  pinned: {type: mcp, command: [%q, %q, stdio], protocol: 2025-03-26}\n", python, script)
	for mode, path := range map[string]string{"stateless": "/mcp", "sessions": "/mcp", "sse": "/sse"} {
		addr := harness.FreeAddr(t)
		_, port, _ := net.SplitHostPort(addr)
		server := exec.CommandContext(t.Context(), python, script, mode, port)
		server.Env = []string{"HOME=" + t.TempDir()}
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Wait() }) // it is killed
		harness.Eventually(t, "the "+mode+" server", func() bool {
			conn, err := net.Dial("tcp", addr)
			return err == nil && conn.Close() == nil
		})
		config += fmt.Sprintf("  %s: {type: mcp, url: %q}\n", mode, "http://"+addr+path)
	}
	s := harness.Start(t, harness.Options{Config: config})
	for _, name := range []string{"child", "pinned", "stateless", "sessions", "sse"} {
		for _, revision := range harness.Revisions {
			client := newRawClientAt(t, s, "/mcp/"+name, revision)
			equal(t, name+" for a client of "+revision, client.call("add", `{"a":2,"b":3}`).text(), "5")
		}
	}
	equal(t, "children that were started twice", strings.Count(s.Log(), "must get initialize first"), 1)
}
