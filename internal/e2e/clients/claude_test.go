package clients_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const claudeDocument = "https://claude.ai/oauth/claude-code-client-metadata"

// stubModel calls the tool, and then says what the tool returned.
func stubModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Content json.RawMessage }
	}
	if !strings.HasSuffix(r.URL.Path, "/v1/messages") || json.NewDecoder(r.Body).Decode(&request) != nil {
		http.NotFound(w, r)
		return
	}
	block := `{"type":"tool_use","id":"toolu_1","name":"mcp__p__echo","input":{}}`
	delta := fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, `{"text":"`+echoed+`"}`)
	stop := "tool_use"
	for _, message := range request.Messages {
		var parts []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &parts) // plain text has no parts
		for _, part := range parts {
			if part.Type == "tool_result" {
				said, _ := json.Marshal(string(part.Content))
				block, delta, stop = `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%s}`, said), "end_turn"
			}
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range [][2]string{
		{"message_start", `,"message":{"id":"msg_` + stop + `","type":"message","role":"assistant","model":"stub","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	} {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event[0], event[1])
	}
}

func (d *desk) claudeCalls(claude string) string {
	d.env = append(d.env, "ANTHROPIC_API_KEY=made-up", "ANTHROPIC_BASE_URL="+harness.Serve(d.t, http.HandlerFunc(stubModel)))
	run := d.start(claude, "-p", "go", "--allowedTools", "mcp__p__echo")
	run.stdin.(io.Closer).Close()
	return run.finish()
}

func TestClaudeCodeCallsWithAToken(t *testing.T) {
	claude := harness.NodeTool(t, "claude")
	d := newDesk(t, nil)
	d.start(claude, "mcp", "add", "-s", "user", "--transport", "http", "p", d.endpoint, "--header", "Authorization: Bearer "+d.Token("laptop")).finish()
	d.wantEchoed(d.claudeCalls(claude), "token", "")
}

func TestClaudeCodeSignsInRefreshesAndSignsOut(t *testing.T) {
	claude, script := harness.NodeTool(t, "claude"), harness.Need(t, "script")
	for name, c := range map[string]struct {
		documents map[string]string
		clientID  string
	}{
		"registering":     {nil, "_"},
		"by its document": {map[string]string{claudeDocument: "http://localhost/callback"}, claudeDocument},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, c.documents)
			d.start(claude, "mcp", "add", "-s", "user", "--transport", "http", "--callback-port", freePort(t), "p", d.endpoint).finish()
			d.env = append(d.env, "CLAUDE="+claude)
			login := d.start(script, "-qec", `"$CLAUDE" mcp login p`, "/dev/null") // it insists on a terminal
			d.allowOpened()
			login.finish()
			d.forceRefresh()
			d.wantEchoed(d.claudeCalls(claude), "oauth", c.clientID)
			d.wantRefreshed()
			d.start(claude, "mcp", "logout", "p").finish()
			if ended := d.WaitAudit("grant_ended", 1)[0]; ended.Text("reason") != "revoked-by-client" {
				t.Errorf("audited as %v", ended)
			}
		})
	}
}
