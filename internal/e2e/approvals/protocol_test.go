package approvals

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// send makes one 2026 request, and returns the whole answer. The params lack their braces.
func (s *site) send(method, name, params string) string {
	s.t.Helper()
	meta := fmt.Sprintf(`"_meta":{"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`, harness.Revision2026)
	return s.Post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s,%s}}`, method, params, meta),
		"Mcp-Protocol-Version: "+harness.Revision2026, "Mcp-Method: "+method, "Mcp-Name: "+name).Body
}

func (s *site) field(name, answer string) string {
	s.t.Helper()
	found := regexp.MustCompile(`"` + name + `":"([^"]+)"`).FindStringSubmatch(answer)
	if found == nil {
		s.t.Fatalf("no %s in %s", name, answer)
	}
	return found[1]
}

func TestAContinuationPassesItsHoldOnce(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{rules: "\n", app: func(app *harness.App) {
		app.AddTool(&mcp.Tool{Name: "wipe", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if r.Params.InputResponses["sure"] != nil {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "wiped"}}}, nil
			}
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object"}`)}}}, nil
		})
	}})
	const call, sure = `"name":"wipe","arguments":{}`, `,"inputResponses":{"sure":{"action":"accept"}}`
	resume := func(state string) string {
		return s.send("tools/call", "wipe", fmt.Sprintf(`%s%s,"requestState":%q`, call, sure, state))
	}
	fromBefore := s.field("requestState", s.send("tools/call", "wipe", call))
	s.setRules(fourEyes)
	wantText(t, resume(fromBefore), `"rule":"four-eyes"`, "No approval covers")
	s.wantRuns(1)

	// An answer sent ahead is not shown to the approver, so it does not reach the app.
	id := s.field("approval_id", s.send("tools/call", "wipe", call+sure))
	s.approve(id, approval.Done)
	state := s.field("requestState", s.send("tools/call", "wipe", call))
	wantText(t, resume(state), "wiped")
	wantText(t, resume(state), `"rule":"four-eyes"`, "used before")
	if again := s.field("approval_id", s.send("tools/call", "wipe", call)); again == id {
		t.Error("the spent questions were given out again")
	}
	s.wantRuns(3)
}

func TestOtherMethodsWaitOrAreRefused(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	s := start(t, setUp{
		rules: `hold contains {"rule": "careful", "message": "Careful."} if input.method in {"resources/read", "prompts/get", "tools/list", "subscriptions/listen"}`,
		app: func(app *harness.App) {
			app.AddResource(&mcp.Resource{URI: "file:///plan", Name: "plan"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				reached.Add(1)
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "file:///plan", Text: "the plan"}}}, nil
			})
			app.AddPrompt(&mcp.Prompt{Name: "brief"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
				reached.Add(1)
				return &mcp.GetPromptResult{Description: "the brief", Messages: []*mcp.PromptMessage{}}, nil
			})
		},
	})
	s.WriteConfig(fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q, prefix: my_}\napprovals: {wait: 0s}", s.app.URL))
	s.Reload()
	for i, c := range []struct{ method, name, params, want string }{
		{"resources/read", "file:///plan", `"uri":"file:///plan"`, "the plan"},
		{"prompts/get", "my_brief", `"name":"my_brief"`, "the brief"},
		{"tools/call", "my_echo", `"name":"my_echo","arguments":{"text":"hi"}`, `"text":"hi"`},
	} {
		if c.method == "tools/call" {
			s.setRules(`hold contains {"rule": "careful", "message": "Careful."}`)
		}
		pending := s.send(c.method, c.name, c.params)
		if reached.Load() > int64(i) || strings.Contains(pending, c.want) {
			t.Fatalf("%s was not held: %s", c.method, pending)
		}
		s.approve(s.field("approval_id", pending), approval.Done)
		wantText(t, s.send(c.method, c.name, c.params), c.want, `"repeat":true`)
	}
	for _, method := range []string{"tools/list", "subscriptions/listen"} {
		wantText(t, s.send(method, "", `"notifications":{}`), `"error"`, `"rule":"careful"`, "can wait for approval")
	}
	if len(s.holds()) > 0 || reached.Load() != 2 {
		t.Errorf("the app was reached %d times, and pending is %v", reached.Load(), s.holds())
	}
}

func TestAnAppOfTheOlderEra(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{})
	s.WriteConfig(fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q}\napprovals: {wait: 0s}", harness.Serve(t, harness.Only2025(harness.BothEras(s.app.Server)))))
	s.Reload()
	s.approve(s.hold(s.Connect(harness.Client{Revision: harness.Revision2025}), `{}`), approval.Done)
	for _, revision := range harness.Revisions {
		wantText(t, harness.Text(harness.Call(t, s.Connect(harness.Client{Revision: revision}), "wipe", `{}`)), "wiped", "not run again")
	}
	s.wantRuns(1)
}
