package serve_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestCredentialsAreMaskedAndSettingsAreNot(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	app.Tool("web_search", nil, nil)
	config := fmt.Sprintf("upstreams:\n  app:\n    type: mcp\n    url: %s?tools=web_search&key=first-word\n    headers: {X-Board: second-word}\n", app.URL)
	s := harness.Start(t, harness.Options{Config: config})
	wantEcho := func(want string) {
		t.Helper()
		if got := harness.Text(harness.Call(t, s.Connect(harness.Client{}), "echo", map[string]string{"text": "web_search first-word second-word"})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if tools := strings.Join(harness.Tools(t, s.Connect(harness.Client{})), " "); !strings.Contains(tools, "web_search") {
		t.Errorf("the tools are %s", tools)
	}
	wantEcho("web_search [postern:redacted] second-word")
	mustReload(t, s, config+"    secrets: [X-Board]\n")
	wantEcho("web_search [postern:redacted] [postern:redacted]")
}
