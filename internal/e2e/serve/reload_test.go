package serve_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func denying(tool string) string {
	return fmt.Sprintf("package postern.request\n\ndeny contains {\"rule\": \"mine\", \"message\": \"No.\"} if input.action.name == %q\n", tool)
}

// wantReload waits for the nth reload in the audit log, counting from 1.
func wantReload(t *testing.T, s *harness.Server, n int, what, outcome, inError string) harness.Event {
	t.Helper()
	event := s.WaitAudit("reload", n)[n-1]
	if event.Text("what") != what || event.Text("outcome") != outcome || !strings.Contains(event.Text("error"), inError) {
		t.Errorf("reload %d is %v, want %s %s with %q", n, event, what, outcome, inError)
	}
	return event
}

func TestPolicyEditAppliesAndABrokenOneIsRefused(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config(), Files: map[string]string{"policy/mine.rego": denying("wipe")}})
	session := s.Connect(harness.Client{})
	wantRule(t, session, "wipe", nil, "mine")

	s.WriteFile("policy/mine.rego", denying("write"))
	wantReload(t, s, 1, "policy", "ok", "")
	s.WaitLog("the rules that it drops or changes also apply")
	wantRule(t, session, "write", nil, "mine")
	wantRule(t, session, "wipe", nil, "mine")
	s.Reload()
	applied := wantReload(t, s, 2, "configuration", "ok", "")
	wantRule(t, session, "write", nil, "mine")
	wantRule(t, session, "wipe", nil, "")

	s.WriteFile("policy/mine.rego", strings.Replace(denying("echo"), "action.name", "action.nmae", 1))
	kept := wantReload(t, s, 3, "policy", "error", "mine.rego:3")
	s.WaitLog("keeping the running policy")
	if s.Reload() {
		t.Error("SIGHUP took the broken policy")
	}
	wantRule(t, session, "write", nil, "mine")
	if kept.Text("policy") != applied.Text("policy") || applied.Text("policy") == s.Audit("serve")[0].Text("policy") {
		t.Errorf("the revisions are %s, then %s", applied.Text("policy"), kept.Text("policy"))
	}
	wantCalls(t, app, "wipe")
}

func TestAFilesNameAloneReplacesNoShippedGuard(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config(), Files: map[string]string{"policy/mine.rego": denying("wipe")}})
	session := s.Connect(harness.Client{Token: s.Token("reader", "--scope", "mcp:read")})
	s.WriteFile("policy/request/scopes.rego", denying("other"))
	wantReload(t, s, 1, "policy", "error", "add request/scopes.rego to policy.replace")
	wantRule(t, session, "write", nil, "scope")
	wantCalls(t, app)

	s.WriteConfig(app.Config() + "policy: {paths: [policy], replace: [request/scopes.rego]}")
	s.Reload()
	s.WaitLog("a shipped policy is replaced")
	wantRule(t, session, "write", nil, "")
	wantCalls(t, app, "write")
}

func TestSIGHUPLoadsPoliciesFromANewPath(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config(), Files: map[string]string{"later/mine.rego": denying("wipe")}})
	session := s.Connect(harness.Client{})
	wantRule(t, session, "wipe", nil, "")
	s.WriteConfig(app.Config() + "policy: {paths: [later]}")
	if !s.Reload() {
		t.Fatal("the reload was refused")
	}
	wantRule(t, session, "wipe", nil, "mine")

	s.WriteFile("later/mine.rego", denying("write"))
	wantReload(t, s, 2, "policy", "ok", "")
	wantRule(t, session, "write", nil, "mine")
	wantCalls(t, app, "wipe")
}

func TestSIGHUPChangesUpstreamsAndSignInWithoutDroppingACall(t *testing.T) {
	t.Parallel()
	old, next := newApp(t), newApp(t)
	slow := addSlowTool(t, old)
	s := harness.Start(t, harness.Options{Config: old.Config()})
	slow.start(t, s.Connect(harness.Client{Token: s.Token("patient")}))

	s.WriteConfig(next.Config() + `
		auth: {password: another-long-password}
		trusted_proxies: [127.0.0.1]
		policy: {settings: {tools: [{deny: [wipe]}]}}`)
	if !s.Reload() {
		t.Fatal("the reload was refused")
	}
	wantReload(t, s, 1, "configuration", "ok", "")
	wantStatus(t, echo(s), http.StatusUnauthorized, "")
	wantStatus(t, echo(s, bearer("another-long-password"), "X-Forwarded-For: 203.0.113.8"), http.StatusOK, "hello")
	if calls := s.Audit("call"); calls[len(calls)-1].Text("address") != "203.0.113.8" {
		t.Errorf("trusted_proxies did not apply: %v", calls)
	}
	if tools := strings.Join(harness.Tools(t, s.Connect(harness.Client{Token: "another-long-password"})), " "); tools != "echo write" {
		t.Errorf("the tools are %s", tools)
	}
	slow.finish(t)
	wantCalls(t, old, "slow")
	wantCalls(t, next, "echo")
}
