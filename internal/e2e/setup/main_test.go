// Package setup follows a newcomer's first commands through the built binary.
package setup

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func expect(t *testing.T, out harness.Output, code int, texts ...string) {
	t.Helper()
	all := out.Stdout + out.Stderr
	if out.Code != code {
		t.Errorf("exited with %d, want %d:\n%s", out.Code, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%q is missing from:\n%s", text, all)
		}
	}
}
