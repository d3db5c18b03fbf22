package policy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func newOffice(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	for _, name := range []string{"write_file", "wipe", "publish", "refund", "debug_dump", "<b>bold</b>"} {
		app.Tool(name, nil, func(context.Context, json.RawMessage) string { return "done" })
	}
	return app
}

func wantParts(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	text = strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestANearMissShowsInCheckTheLogStatusAndTheConsole(t *testing.T) {
	t.Parallel()
	app := newOffice(t)
	config := func(tool, group string) string {
		return app.Config() + consoletest.Auth + fmt.Sprintf(
			"policy:\n  settings:\n    tools: [{deny: [%s, drop_table]}]\n    read_only: [\"group:%s\"]\n", tool, group)
	}
	s := harness.New(t, harness.Options{Config: config("wrte_file", "Interns")})
	wantParts(t, "check before the first start", s.MustRun("check"), "no server has run here yet")
	if _, err := os.Stat(filepath.Join(s.Dir, "postern-data")); err == nil {
		t.Error("check made a data directory")
	}
	intern := s.Token("ann", "--group", "interns")
	s.Start()

	findings := []string{`policy.settings.tools.0.deny.0: no tool fits "wrte_file"; did you mean "write_file"?`, `did you mean "group:interns"?`, `no tool fits "drop_table"`}
	s.WaitLog(`wrte_file`)
	for _, command := range []string{"check", "status"} {
		out := s.Run(command)
		if wantParts(t, command, out.Stdout+out.Stderr, append(findings, "postern.yaml:")...); out.Code != 1 {
			t.Errorf("%s exited with %d", command, out.Code)
		}
	}
	console := consoletest.Forms(t, s)
	wantParts(t, "the console", console.Open(s.URL+"/console/policy").Text(), findings...)

	s.WriteConfig(config("write_file", "interns"))
	s.Reload()
	for _, command := range []string{"check", "status"} {
		wantParts(t, command, s.MustRun(command), `no tool fits "drop_table"`)
	}
	if page := console.Open(s.URL + "/console/policy").Text(); strings.Contains(page, "did you mean") {
		t.Errorf("the mended mistakes still show:\n%s", page)
	}
	if rule := harness.Refusal(harness.Call(t, s.Connect(harness.Client{Token: intern}), "wipe", nil)); rule != "read-only" || len(app.Calls()) > 0 {
		t.Errorf("the mended guard gives %q, and the app saw %v", rule, app.Calls())
	}
}

const officeRules = `package postern.request

deny contains {"rule": "big-refund", "message": "Refunds stop at 100."} if {
	input.action.name == "refund"
	not input.action.arguments.euros <= 100
}
`

func startOffice(t *testing.T) (*harness.Server, *harness.App, string) {
	app := newOffice(t)
	s := harness.Start(t, harness.Options{
		Config: app.Config() + consoletest.Auth + `approvals: {wait: 0s}
			policy:
			  paths: [policy]
			  settings:
			    read_only: ["group:interns"]
			    tools: [{deny: [wipe]}, {callers: ["token:ann"], deny: [publish, pubish_all]}]
			    holds: [{name: four-eyes, tools: [publish]}]
			    masks: {patterns: ["${CODE_WORD}"]}
			    sizes: [{tools: [echo], arguments: {txet: 100}}]`,
		Env:   []string{"CODE_WORD=swordfish"},
		Files: map[string]string{"policy/own.rego": officeRules, "policy/list.rego": "package postern.list\n\nhide if startswith(input.tool.name, \"debug_\")\n"},
	})
	s.WaitLog("upstream is ready")
	return s, app, s.Token("ann", "--group", "interns")
}

func TestAccessSaysWhatTheServerThenDoes(t *testing.T) {
	t.Parallel()
	s, app, ann := startOffice(t)
	var rows []struct {
		Caller, Tool, Verdict string
		Rules                 []string
	}
	if err := json.Unmarshal([]byte(s.MustRun("access", "--json")), &rows); err != nil || len(rows) != 3*7 {
		t.Fatalf("%d rows, %v", len(rows), err)
	}
	sessions := map[string]*mcp.ClientSession{"password": s.Connect(harness.Client{}), "token:ann": s.Connect(harness.Client{Token: ann})}
	for _, row := range rows {
		if sessions[row.Caller] == nil || row.Verdict == "depends" {
			continue
		}
		before, did := len(app.Calls()), "refused"
		result, err := sessions[row.Caller].CallTool(t.Context(), &mcp.CallToolParams{Name: row.Tool})
		if len(app.Calls()) > before {
			did = "allowed"
		} else if err == nil && harness.Refusal(result) == "four-eyes" {
			did = "held"
		}
		if did != row.Verdict {
			t.Errorf("%+v, but the call was %s", row, did)
		}
	}
	wantParts(t, "access", s.MustRun("access", "--caller", "password"),
		"refund destructive depends big-refund (on the arguments)", "publish destructive held four-eyes", "wipe destructive refused tools (not listed)",
		"debug_dump destructive refused policy/list.rego:3")
	wantParts(t, "access", s.MustRun("access", "--group", "interns", "--tool", "write_file"), "group:interns app write_file destructive refused read-only")
	if out := s.Run("access", "--caller", "token:anne"); out.Code != 0 || !strings.Contains(out.Stderr, "has not been seen") {
		t.Errorf("an unknown caller: %+v", out)
	}
}

func TestTheAccessAndPolicyPages(t *testing.T) {
	t.Parallel()
	s, app, _ := startOffice(t)
	session := s.Connect(harness.Client{})
	harness.Call(t, session, "refund", `{"euros": 500}`)
	for _, hidden := range []string{"wipe", "debug_dump"} {
		if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: hidden}); err == nil {
			t.Errorf("%s is not hidden", hidden)
		}
	}
	tab := consoletest.Tab(t, s)

	tab.Go(s.URL + "/console/access")
	wantParts(t, "Access", tab.Text("#access"), "password", "token:ann", "group:interns")
	tab.Inspect("access")
	tab.Follow(`#access a[href$="caller=password"]`)
	wantParts(t, "a caller's access", tab.Text("#access"), "<b>bold</b>", "depends big-refund on the arguments", "held four-eyes")
	tab.Inspect("access-caller")
	tab.Follow(`#access a[href^="/console/access?tool=refund"]`)
	wantParts(t, "a tool's access", tab.Text("#access"), "group:interns", "refused read-only")
	tab.Inspect("access-tool")

	tab.Follow(`#access a[href^="/console/policy/try?caller=password"]`)
	tab.Type("[name=arguments]", `{"euros": 500}`)
	tab.Follow("#decide")
	wantParts(t, "the result", tab.Text("#result"), "refused", "Refunds stop at 100.", "policy/own.rego:3")
	tab.Inspect("policy-try")
	tab.Type("[name=arguments]", `,`)
	tab.Follow("#decide")
	wantParts(t, "bad arguments", tab.Text("#trouble"), "must be a JSON object")
	if len(app.Calls()) > 0 {
		t.Errorf("the app saw %v", app.Calls())
	}

	// The page saves the times, so they outlast a restart.
	tab.Go(s.URL + "/console/policy")
	s.Restart()
	if status := tab.Go(s.URL + "/console/policy"); status != http.StatusOK {
		t.Fatal(status)
	}
	tab.Inspect("policy")
	wantParts(t, "the findings", tab.Text("#findings"), `did you mean "text"?`)
	for search, hasFired := range map[string]bool{"big-refund": true, "debug_": true, "tools.0": true, "tools.1": false, "holds.0": false} {
		tab.Go(s.URL + "/console/policy?q=" + search)
		if text := tab.Text("#own-settings") + tab.Text("#own-rules"); strings.Contains(text, "never") == hasFired || strings.Count(text, "None fits") != 1 {
			t.Errorf("%s: %s", search, text)
		}
	}
	tab.Go(s.URL + "/console/policy?q=mask")
	if tab.Inspect("policy-search"); strings.Contains(tab.Text("main"), "swordfish") {
		t.Error("a variable's value is shown")
	}
	wantParts(t, "the settings", tab.Text("#own-settings"), `masks.patterns ["${CODE_WORD}"] postern.yaml:`)
}
