//go:build linux

// Package sandbox runs real servers as confined children of the built binary.
package sandbox

import (
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var refusal = regexp.MustCompile(`EACCES|(ENOENT|does not exist).*postern-data`)

type args = map[string]any

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func works(t *testing.T, session *mcp.ClientSession, tool string, arguments args) string {
	t.Helper()
	result := harness.Call(t, session, tool, arguments)
	if result.IsError {
		t.Errorf("%s %v failed: %s", tool, arguments, harness.Text(result))
	}
	return harness.Text(result)
}

// denied expects the kernel's refusal, and not the policy's or the server's own. What is in data_dir may seem not to exist.
func denied(t *testing.T, session *mcp.ClientSession, tool string, arguments args) {
	t.Helper()
	if result := harness.Call(t, session, tool, arguments); !result.IsError || !refusal.MatchString(harness.Text(result)) {
		t.Errorf("%s %v was not denied: %s", tool, arguments, harness.Text(result))
	}
}
