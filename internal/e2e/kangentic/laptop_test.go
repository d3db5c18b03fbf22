package kangentic_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// The laptop's port stands in for the tunnel's end.
func TestALaptopBehindAVPS(t *testing.T) {
	t.Parallel()
	example := func(name string) string {
		text, err := os.ReadFile(filepath.Join(harness.Root(), "examples", name))
		must(t, err)
		return string(text)
	}
	app := newStandIn(t)
	laptop := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(example("kangentic-laptop.yaml"), "127.0.0.1:8780", "${ADDR}") + "auth: {}", Env: []string{"KANGENTIC_PROJECT=" + app.dir},
	})
	public := regexp.MustCompile(`(?m)^(public_url|data_dir|tls|  acme):.*\n`)
	vps := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(public.ReplaceAllString(example("kangentic-vps.yaml"), ""), "127.0.0.1:8781", laptop.Addr),
		Env:    []string{"POSTERN_PASSWORD=" + harness.Password, "LAPTOP_TOKEN=" + laptop.Token("vps")},
	})
	s := &scene{t, app, vps, vps.Connect(harness.Client{})}
	s.passes("create_task", `{"title":"t"}`)
	if result := s.call("create_task", `{"title":"t","project":"beta"}`); !result.IsError || len(app.received("create_task")) != 1 {
		t.Errorf("the laptop's guards let another project be reached: %s", harness.Text(result))
	}

	// The VPS learns each tool's risk from the laptop.
	reader := s.as(harness.Client{Token: vps.Token("reader", "--scope", "mcp:read")})
	reader.passes("list_tasks", `{}`)
	_, _ = reader.session.CallTool(t.Context(), &mcp.CallToolParams{Name: "kangentic_create_task", Arguments: map[string]any{"title": "t"}}) // the count shows the refusal
	if n := len(app.received("create_task")); n != 1 {
		t.Errorf("a reader made a task: %d", n)
	}

	app.restart()
	laptop.Restart()
	s.passes("create_task", `{"title":"after both have restarted"}`)
}
