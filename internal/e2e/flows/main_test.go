// Package flows plays agents, misled and honest, against the shipped profiles and the flow guard.
package flows

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// npmServers are the commands of the real servers, by profile. Listing tools makes none of them use the network.
var npmServers = map[string][]string{
	"filesystem": {"mcp-server-filesystem", "."},
	"memory":     {"mcp-server-memory"},
	"playwright": {"playwright-mcp", "--headless", "--caps=vision,pdf,devtools,network,storage,testing,config"},
	"github":     {"mcp-server-github"},
	"slack":      {"mcp-server-slack"},
	"notion":     {"notion-mcp-server"},
	// Its docs feature would fetch a schema.
	"supabase": {"mcp-server-supabase", "--features=account,database,debugging,development,functions,branching,storage"},
}

var listings sync.Map // profile → func() ([]*mcp.Tool, error)

// realTools starts a real server once, and returns what it lists.
func realTools(t *testing.T, profile string) []*mcp.Tool {
	t.Helper()
	if profile == "fetch" { // a Python program, whose one tool is given here
		return []*mcp.Tool{{Name: "fetch", InputSchema: json.RawMessage(`{"type": "object", "required": ["url"], "properties": {
			"url": {"type": "string", "format": "uri", "minLength": 1}, "max_length": {"type": "integer"},
			"start_index": {"type": "integer"}, "raw": {"type": "boolean"}}}`)}}
	}
	command := exec.Command(harness.NodeTool(t, npmServers[profile][0]), npmServers[profile][1:]...)
	list, _ := listings.LoadOrStore(profile, sync.OnceValues(func() ([]*mcp.Tool, error) {
		command.Dir = t.TempDir()
		command.Env = []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + command.Dir, "SLACK_BOT_TOKEN=none", "SLACK_TEAM_ID=none", "SUPABASE_ACCESS_TOKEN=none",
		}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "lister", Version: "1"}, nil).
			Connect(t.Context(), &mcp.CommandTransport{Command: command}, &mcp.ClientSessionOptions{ProtocolVersion: harness.Revision2025})
		if err != nil {
			return nil, err
		}
		defer session.Close()
		page, err := session.ListTools(t.Context(), nil)
		if err != nil {
			return nil, err
		}
		return page.Tools, nil
	}))
	tools, err := list.(func() ([]*mcp.Tool, error))()
	if err != nil {
		t.Fatalf("listing the tools of %s: %v", profile, err)
	}
	return tools
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
