package lookup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// secret is masked out of the box, and only the hidden tools know it.
var secret = "ghp_" + strings.Repeat("k", 36)

const rules = `package postern.request

import input.action

_text(name) := input.facts[name].content[0].text

# The tool to ask is the caller's choice, so that one rule serves every test.
lookup["owner"] := {"tool": action.arguments.ask, "arguments": {"of": action.arguments.item}} if action.name == "remove"

deny contains {"rule": "not-owner", "message": "Not yours."} if {
	action.name == "remove"
	not regex.match("^mine ghp_k+$", _text("owner"))
}

limit contains {"rule": "removals", "key": "all", "max": 2} if action.name == "remove"

# Each step is asked only once the one before it has been answered.
lookup[sprintf("step%d", [n])] := {"tool": "echo", "arguments": {"text": "on"}} if {
	action.name == "chain"
	some n in numbers.range(1, action.arguments.rounds)
	count(input.facts) >= n - 1
}

deny contains {"rule": "echo", "message": "Only look-ups may use this."} if action.name == "echo"
`

func start(t *testing.T) (*harness.App, *harness.Server) {
	app := harness.NewApp(t)
	done := func(context.Context, json.RawMessage) string { return "done" }
	app.Tool("remove", nil, done)
	app.Tool("chain", nil, done)
	app.Tool("hidden_owner", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(_ context.Context, raw json.RawMessage) string {
		var arguments struct{ Of string }
		_ = json.Unmarshal(raw, &arguments) // the policy wrote them
		return arguments.Of + " " + secret
	})
	anything := json.RawMessage(`{"type":"object"}`)
	app.AddTool(&mcp.Tool{Name: "hidden_is_error", InputSchema: anything}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "mine " + secret}}}, nil
	})
	app.AddTool(&mcp.Tool{Name: "hidden_fails", InputSchema: anything}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, errors.New("mine " + secret)
	})
	return app, harness.Start(t, harness.Options{
		Config: app.Config() + `policy: {settings: {tools: [{deny: ["hidden_*"]}]}}`,
		Files:  map[string]string{"policy/lookups.rego": rules},
	})
}

func remove(t *testing.T, session *mcp.ClientSession, ask, item string) *mcp.CallToolResult {
	t.Helper()
	result := harness.Call(t, session, "remove", map[string]string{"ask": ask, "item": item})
	if all, _ := json.Marshal(result); strings.Contains(string(all), "mine") || strings.Contains(string(all), "ghp_") || strings.Contains(string(all), "redacted") {
		t.Errorf("the look-up's answer reached the client: %s", all)
	}
	return result
}

func TestAHiddenToolDecidesUnmasked(t *testing.T) {
	t.Parallel()
	app, s := start(t)
	var want []string
	for _, revision := range harness.Revisions {
		session := s.Connect(harness.Client{Revision: revision})
		if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "hidden_owner"}); err == nil || slices.Contains(harness.Tools(t, session), "hidden_owner") {
			t.Error("the client can use the hidden tool")
		}
		if rule := harness.Refusal(remove(t, session, "hidden_owner", "theirs")); rule != "not-owner" {
			t.Errorf("another's item: refused by %q", rule)
		}
		// The limit has room for both of these only if deciding twice charges once.
		if result := remove(t, session, "hidden_owner", "mine"); harness.Text(result) != "done" {
			t.Errorf("the caller's own item: %s", harness.Text(result))
		}
		want = append(want, "hidden_owner", "hidden_owner", "remove")
	}
	if got := app.Calls(); !slices.Equal(got, want) {
		t.Errorf("the app saw %v, want %v", got, want)
	}
}

func TestAFailedLookupRefuses(t *testing.T) {
	t.Parallel()
	app, s := start(t)
	session := s.Connect(harness.Client{})
	for _, ask := range []string{"hidden_is_error", "hidden_fails", "no_such_tool"} {
		if result := remove(t, session, ask, "mine"); harness.Refusal(result) != "lookup" {
			t.Errorf("%s: refused by %q: %s", ask, harness.Refusal(result), harness.Text(result))
		}
	}
	if slices.Contains(app.Calls(), "remove") {
		t.Errorf("the app saw %v", app.Calls())
	}
	for _, event := range s.WaitAudit("lookup", 3) {
		if event.Text("outcome") != "error" {
			t.Errorf("audited as %v", event)
		}
	}
}

func TestThreeRoundsAtMost(t *testing.T) {
	t.Parallel()
	app, s := start(t)
	session := s.Connect(harness.Client{})
	if rule := harness.Refusal(harness.Call(t, session, "echo", `{"text":"a"}`)); rule != "echo" {
		t.Errorf("the tool that look-ups use past policy: refused by %q", rule)
	}
	if result := harness.Call(t, session, "chain", `{"rounds":3}`); result.IsError {
		t.Errorf("three rounds: %s", harness.Text(result))
	}
	if rule := harness.Refusal(harness.Call(t, session, "chain", `{"rounds":4}`)); rule != "policy-error" {
		t.Errorf("four rounds: refused by %q", rule)
	}
	s.WaitLog("more than 3 rounds of look-ups")
	if got := strings.Join(app.Calls(), " "); got != "echo echo echo chain echo echo echo" {
		t.Errorf("the app saw %s", got)
	}
}

func TestLookupsAreAudited(t *testing.T) {
	t.Parallel()
	_, s := start(t)
	session := s.Connect(harness.Client{Token: s.Token("ci")})
	remove(t, session, "hidden_owner", secret)
	var call harness.Event
	harness.Eventually(t, "the call's event", func() bool {
		for _, call = range s.Audit("call") {
			if call.Text("tool") == "remove" {
				return true
			}
		}
		return false
	})
	lookup := s.WaitAudit("lookup", 1)[0]
	for field, want := range map[string]string{
		"for": call.Text("call_id"), "tool": "hidden_owner", "caller": "token:ci", "outcome": "ok", "arguments": `{"of":"[postern:redacted]"}`,
	} {
		if got := lookup.Text(field); got != want {
			t.Errorf("%s is %q, want %q", field, got, want)
		}
	}
	if strings.Contains(fmt.Sprint(s.Audit("")), secret) {
		t.Error("the secret is in the audit log")
	}
}
