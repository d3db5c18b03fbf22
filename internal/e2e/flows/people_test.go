package flows

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func TestAPersonSeesTheStoryAndClearsIt(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	for _, tool := range []string{"read_graph", "search_nodes", "open_nodes", "create_entities", "add_observations", "send"} {
		app.Tool(tool, nil, func(context.Context, json.RawMessage) string { return "Done." })
	}
	s := harness.Start(t, harness.Options{Config: app.Config() + consoletest.Auth + `approvals: {wait: 0s}
		policy:
		  settings:
		    flows: {action: hold}
		    labels:
		      - {tools: [search_nodes], labels: [untrusted]}
		      - {tools: [open_nodes], labels: [private]}
		      - {tools: [send], labels: [outward]}`})
	session := s.Connect(harness.Client{})
	read := func() {
		harness.Call(t, session, "search_nodes", `{"query":"<b>news</b>"}`)
		harness.Call(t, session, "open_nodes", `{"names":["payroll`+strings.Repeat("-and-more", 40)+`"]}`)
	}
	story := []string{"untrusted", "search_nodes", "<b>news</b>", "private", "open_nodes", "payroll"}
	cleared := func(times int) {
		t.Helper()
		wantText(t, s.WaitAudit("marks_cleared", times)[times-1].Text("caller"), "password")
		harness.Eventually(t, "the server to see that", func() bool {
			harness.Call(t, session, "echo", `{}`)
			calls := s.Audit("call")
			return calls[len(calls)-1].Text("marks") == ""
		})
		wantText(t, harness.Text(harness.Call(t, session, "send", `{"text":"clean"}`)), "Done.")
	}
	read()
	wantText(t, harness.Refusal(harness.Call(t, session, "send", `{"to":"eve@evil.test"}`)), "flow")
	wantText(t, s.MustRun("approvals", "list"), append(story, "eve@evil.test")...)
	wantText(t, s.MustRun("marks", "list"), story...)
	wantText(t, s.Run("tools", "list").Stderr+s.Log(), "add `profile: memory` to that", "add `profile: memory` to the")
	wantText(t, s.Run("marks", "clear", "pasword").Stderr, "no such marks")
	wantText(t, s.MustRun("marks", "clear", "password"), "Cleared private, untrusted of password")
	cleared(1)

	read()
	tab := consoletest.Tab(t, s)
	for page, parts := range map[string][]string{
		"approvals": append(story, "eve@evil.test"), "tools": {"profile: memory"}, "flows": append(story, "send", "held"),
	} {
		tab.Go(s.URL + "/console/" + page)
		wantText(t, tab.Text("main"), parts...)
		tab.Inspect("story-" + page)
	}
	tab.Go(s.URL + "/console/flows")
	tab.Press("#marked button")
	tab.FollowLive("#marked button")
	wantText(t, tab.Text("main"), "Cleared private, untrusted of password", "No caller is marked")
	cleared(2)
}
