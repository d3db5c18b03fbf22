package serve_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func startWith(t *testing.T, app *harness.App, settings string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Config: app.Config() + "policy: {settings: {" + settings + "}}"})
}

func connectAs(s *harness.Server, name string, flags ...string) *mcp.ClientSession {
	return s.Connect(harness.Client{Token: s.Token(name, flags...)})
}

func TestScopesAndReadOnlyCallers(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startWith(t, app, `read_only: ["group:support"]`)
	for rule, session := range map[string]*mcp.ClientSession{
		"scope":     connectAs(s, "reader", "--scope", "mcp:read"),
		"read-only": connectAs(s, "helper", "--group", "support"),
	} {
		wantRule(t, session, "write", nil, rule)
		wantRule(t, session, "wipe", nil, rule)
		wantRule(t, session, "echo", `{}`, "")
	}
	wantRule(t, connectAs(s, "writer"), "write", nil, "")
	wantCalls(t, app, "echo", "echo", "write")
}

func TestRefusalIsAResultThatTheModelCanRead(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startWith(t, app, `read_only: [password]`)
	refused := s.Post("/mcp", callBody("write", `{}`), callHeaders("write")...)
	for _, part := range []string{`"id":7`, `"isError":true`, "the caller is read-only", `"postern/refusal"`} {
		wantStatus(t, refused, http.StatusOK, part)
	}
	event := s.WaitAudit("call", 1)[0]
	if event.Text("outcome") != "denied" || event.Text("rules") != `["read-only"]` || !strings.Contains(refused.Body, event.Text("call_id")) {
		t.Errorf("audited as %v", event)
	}
	wantCalls(t, app)
}

func TestToolsAllowedAndDeniedPerCaller(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startWith(t, app, `tools: [{callers: ["token:intern"], allow: [echo]}, {deny: ["wi*"], except_callers: ["token:admin"]}]`)
	var expected []string
	for name, want := range map[string][]string{"intern": {"echo"}, "staff": {"echo", "write"}, "admin": {"echo", "wipe", "write"}} {
		session := connectAs(s, name)
		if got := harness.Tools(t, session); !slices.Equal(got, want) {
			t.Errorf("%s sees %q, want %q", name, got, want)
		}
		for _, tool := range []string{"echo", "wipe", "write"} {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
			if ran := err == nil && !result.IsError; ran != slices.Contains(want, tool) {
				t.Errorf("%s calling %s: ran is %v (%v)", name, tool, ran, err)
			}
		}
		expected = append(expected, want...)
	}
	wantCalls(t, app, expected...)
}

func TestCallsPerMinute(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startWith(t, app, `calls_per_minute: 2`)
	busy := s.Connect(harness.Client{})
	wantRule(t, busy, "echo", `{}`, "")
	wantRule(t, busy, "write", nil, "")
	refusal, _ := wantRule(t, busy, "echo", `{}`, "calls-per-minute").Meta["postern/refusal"].(map[string]any)
	if refusal["retry_after"] == nil {
		t.Errorf("the refusal does not say when to try again: %v", refusal)
	}
	wantRule(t, connectAs(s, "other"), "wipe", nil, "")
	wantCalls(t, app, "echo", "write", "wipe")
}

func TestCapWithWeights(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	session := startWith(t, app, `caps: [{name: items, tools: [write], max: 5, weight: {count: items}}]`).Connect(harness.Client{})
	wantRule(t, session, "write", `{"items":[1,2,3]}`, "")
	wantRule(t, session, "write", `{"items":[1,2,3]}`, "items")
	wantRule(t, session, "write", `{}`, "items")
	wantRule(t, session, "write", `{"items":[1,2]}`, "")
	wantRule(t, session, "write", `{"items":[1]}`, "items")
	wantCalls(t, app, "write", "write")
}

func TestRacingCallsFillACapExactlyAndItOutlastsARestart(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startWith(t, app, `caps: [{name: fifty, tools: [write], max: 50}]`)
	session := s.Connect(harness.Client{})
	var passed, refused atomic.Int32
	var racers sync.WaitGroup
	for range 200 {
		racers.Go(func() {
			switch result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "write"}); {
			case err != nil:
				t.Error(err)
			case !result.IsError:
				passed.Add(1)
			case harness.Refusal(result) == "fifty":
				refused.Add(1)
			}
		})
	}
	racers.Wait()
	if passed.Load() != 50 || refused.Load() != 150 {
		t.Errorf("%d passed and %d were refused, want 50 and 150", passed.Load(), refused.Load())
	}
	for _, end := range []func(){s.Kill, s.Stop} {
		end()
		s.Start()
		wantRule(t, s.Connect(harness.Client{}), "write", nil, "fifty")
	}
	wantCalls(t, app, slices.Repeat([]string{"write"}, 50)...)
	s.MustRun("audit", "verify")
}

func TestSizeLimitRefusesAndNeverTruncates(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	session := startWith(t, app, `sizes: [{tools: [echo], arguments: {text: 5}}]`).Connect(harness.Client{})
	wantRule(t, session, "echo", `{"text":"123456"}`, "size")
	wantCalls(t, app)
	if got := harness.Text(wantRule(t, session, "echo", `{"text":"ä2345"}`, "")); got != "ä2345" {
		t.Errorf("got %q", got)
	}
}

func TestMasksReachResultsAndTheAuditLog(t *testing.T) {
	t.Parallel()
	const key = "AKIAIOSFODNN7EXAMPLE"
	app := newApp(t)
	app.AddTool(&mcp.Tool{Name: "file", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{
				&mcp.TextContent{Text: "Here it is."},
				&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///notes", Text: "the key is " + key}},
			}}, nil
		})
	s := startWith(t, app, `masks: {patterns: ["SEKRET-[0-9]+"], paths: [customer.iban]}`)
	session := s.Connect(harness.Client{})
	for arguments, want := range map[string]string{
		`{"a":"use ` + key + ` now"}`:                 `{"a":"use [postern:redacted] now"}`,
		`{"a":"SEKRET-42"}`:                           `{"a":"[postern:redacted]"}`,
		`{"password":"hunter2hunter2"}`:               `{"password":"[postern:redacted]"}`,
		`{"customer":{"iban":"DE02-1203","id":"7"}}`:  `{"customer":{"iban":"[postern:redacted]","id":"7"}}`,
		`{"a":"Reset your password; tokens expire."}`: `{"a":"Reset your password; tokens expire."}`,
	} {
		if got := harness.Text(harness.Call(t, session, "write", arguments)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	wantStatus(t, s.Post("/mcp", callBody("file", `{}`), callHeaders("file")...), http.StatusOK, "the key is [postern:redacted]")
	wantRule(t, session, "wipe", `{"a":"use [postern:redacted] now"}`, "placeholder")
	wantCalls(t, app, "write", "write", "write", "write", "write", "file")

	records := s.MustRun("audit", "tail", "-n", "100", "--json") + s.Log()
	for _, secret := range []string{key, "SEKRET-42", "hunter2", "DE02-1203", harness.Password} {
		if strings.Contains(records, secret) {
			t.Errorf("%s is in a log", secret)
		}
	}
}
