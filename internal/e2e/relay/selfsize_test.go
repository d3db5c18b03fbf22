package relay

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestWhatAClientSaysOfItselfIsBounded(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	client := newRawClient(t, harness.Start(t, harness.Options{Config: app.config()}), harness.Revision2026)
	client.capabilities = `{"experimental":{"x":"` + strings.Repeat("x", 300<<10) + `"}}`
	contains(t, client.call("read", `{}`).text(), "capabilities", "256 KiB")
	equal(t, "calls at the app", len(app.calls("tools/call")), 0)
	client.capabilities = `{"experimental":{"x":"` + strings.Repeat("x", 200<<10) + `"}}`
	equal(t, "a smaller one", client.call("read", `{}`).text(), "done")
}
