package clients_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const codexDocument = "https://chatgpt.com/oauth/codex/client.json"

func (d *desk) configureCodex() {
	d.write(".codex/config.toml", `mcp_oauth_credentials_store = "file"
mcp_oauth_callback_port = `+freePort(d.t)+`
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
`)
}

// codexCalls uses the app server, which calls a tool without a model.
func (d *desk) codexCalls(codex string) string {
	server := d.start(codex, "app-server")
	server.ask(`{"id":1,"method":"initialize","params":{"clientInfo":{"name":"e2e","version":"0"}}}`)
	server.ask(`{"method":"initialized"}`)
	var started struct{ Thread struct{ ID string } }
	if err := json.Unmarshal(server.ask(`{"id":2,"method":"thread/start","params":{"ephemeral":true}}`), &started); err != nil {
		d.t.Fatal(err)
	}
	return string(server.ask(fmt.Sprintf(
		`{"id":3,"method":"mcpServer/tool/call","params":{"threadId":%q,"server":"p","tool":"echo","arguments":{"text":%q}}}`, started.Thread.ID, echoed)))
}

func TestCodexCallsWithThePassword(t *testing.T) {
	codex := harness.NodeTool(t, "codex")
	d := newDesk(t, nil)
	d.configureCodex()
	d.env = append(d.env, "POSTERN_TOKEN="+harness.Password)
	d.start(codex, "mcp", "add", "p", "--url", d.endpoint, "--bearer-token-env-var", "POSTERN_TOKEN").finish()
	d.wantEchoed(d.codexCalls(codex), "password", "")
}

func TestCodexSignsIn(t *testing.T) {
	codex := harness.NodeTool(t, "codex")
	for name, c := range map[string]struct {
		documents map[string]string
		clientID  string
	}{
		"registering":     {nil, "_"},
		"by its document": {map[string]string{codexDocument: "http://127.0.0.1/callback"}, codexDocument},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, c.documents)
			d.configureCodex()
			add := d.start(codex, "mcp", "add", "p", "--url", d.endpoint)
			d.allowOpened()
			add.finish()
			d.forceRefresh()
			d.wantEchoed(d.codexCalls(codex), "oauth", c.clientID)
			d.wantRefreshed()
		})
	}
}
