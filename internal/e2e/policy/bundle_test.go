package policy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const refundsByData = `package postern.request

deny contains {"rule": "big-refund", "message": "No."} if input.action.arguments.euros > data.refunds.most
`

func wantInText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// wantMost shows that a refund of that much reaches the app, and that a larger one does not.
func wantMost(t *testing.T, s *harness.Server, app *harness.App, euros int) {
	t.Helper()
	session, before := s.Connect(harness.Client{}), len(app.Calls())
	defer session.Close()
	over, within := harness.Call(t, session, "refund", map[string]int{"euros": euros + 1}), harness.Call(t, session, "refund", map[string]int{"euros": euros})
	if harness.Refusal(over) != "big-refund" || within.IsError || len(app.Calls()) != before+1 {
		t.Fatalf("with %d at most: %q, then %q", euros, harness.Text(over), harness.Text(within))
	}
}

func TestTheLastGoodBundleOutlastsARestart(t *testing.T) {
	t.Parallel()
	app, host := newShop(t), harness.NewBundleHost(t)
	s := harness.New(t, harness.Options{Config: app.Config() + host.Config("secret-of-the-host")})
	if out := s.Run("serve"); out.Code == 0 || !strings.Contains(out.Stderr, "there is no policy bundle to serve with") {
		t.Fatalf("with no bundle, serve exits with %d: %s", out.Code, out.Stderr)
	}

	host.Publish(host.Build("r1", map[string]string{"refunds.rego": refundsByData, "refunds/data.json": `{"most": 100}`}))
	s.Start()
	wantMost(t, s, app, 100)
	harness.Eventually(t, "a poll with the ETag", func() bool { return host.Unchanged() > 0 })
	wantInText(t, s.Run("status").Stdout, "revision r1 is in force")

	host.Publish(nil)
	s.Restart()
	wantMost(t, s, app, 100)
	if out := s.Run("status"); out.Code == 0 || !strings.Contains(out.Stdout, "404") {
		t.Errorf("status exits with %d: %s", out.Code, out.Stdout)
	}
	wantInText(t, s.MustRun("policy", "eval", "--tool", "refund", "--arguments", `{"euros": 101}`, "--risk", "write"), "REFUSED", "bundle:refunds.rego:3")
	if strings.Contains(s.Log(), "secret-of-the-host") {
		t.Error("the log has the token")
	}
}

func TestAReloadsRecordNamesWhatChanged(t *testing.T) {
	t.Parallel()
	app := newShop(t)
	s := harness.Start(t, harness.Options{Config: app.Config(), Files: map[string]string{"policy/a.rego": "package postern.request\n"}})
	s.WriteFile("policy/b.rego", "package postern.list\n")
	wantInText(t, s.WaitAudit("reload", 1)[0].Text("changes"), `{"added":["`, `b.rego"]}`)
	s.WriteConfig(strings.Replace(app.Config(), "type: mcp", "type: mcp, headers: {X-Key: made-up-value}", 1) + "  more: {type: mcp, prefix: m_, url: " + app.URL + "}" +
		"\nauth: {password: another-long-password}\npolicy: {settings: {calls_per_minute: 5, flows: {action: hold}}}")
	s.Reload()
	reloads := s.Audit("reload")
	last := slices.IndexFunc(reloads, func(e harness.Event) bool { return e.Text("what") == "configuration" })
	wantInText(t, reloads[last].Text("changes"),
		`{"configuration":["auth.password","upstreams.app.headers.X-Key","upstreams.more"],"settings":["calls_per_minute","flows.action"]}`)
}

func TestABundleWithAFailingTestIsNotWritten(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Files: map[string]string{
		"policy/a.rego": "package postern.request\n", "policy/a_test.rego": "package a_test\ntest_wrong if 1 == 2\n",
	}})
	out := s.Run("policy", "bundle", "--signing-key", filepath.Join(harness.NewBundleHost(t).Dir, "signing.pem"))
	if _, err := os.Stat(filepath.Join(s.Dir, "bundle.tar.gz")); out.Code == 0 || err == nil || !strings.Contains(out.Stdout, "test_wrong") {
		t.Errorf("exit status %d, %v: %s%s", out.Code, err, out.Stdout, out.Stderr)
	}
}

func TestOPAsOwnToolsWorkOnTheStarterFolder(t *testing.T) {
	t.Parallel()
	app, host := newShop(t), harness.NewBundleHost(t)
	s := harness.New(t, harness.Options{})
	run := func(program string, args ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), harness.Need(t, program), args...)
		command.Dir, command.Env = s.Dir, append(os.Environ(), "HOME="+t.TempDir(), "REGAL_DISABLE_VERSION_CHECK=1")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %s: %v\n%s", program, args, err, output)
		}
		return string(output)
	}
	s.MustRun("policy", "init")
	run("opa", "check", "--strict", "policy")
	wantInText(t, run("opa", "test", "policy"), "PASS: 2/2")
	run("regal", "lint", "policy")

	s.WriteFile("policy/refunds.rego", refundsByData)
	s.WriteFile("policy/refunds/data.yaml", "most: 70\n")
	signed := []string{"--signing-key", filepath.Join(host.Dir, "signing.pem"), "--signing-alg", "ES256"}
	publish := func(flags ...string) {
		run("opa", append([]string{"build", "--bundle", "policy", "--revision", "by-opa"}, flags...)...)
		archive, err := os.ReadFile(filepath.Join(s.Dir, "bundle.tar.gz"))
		if err != nil {
			t.Fatal(err)
		}
		host.Publish(archive)
	}
	publish(signed...)
	server := harness.Start(t, harness.Options{Config: app.Config() + host.Config("t")})
	wantMost(t, server, app, 70)

	s.WriteFile("policy/refunds/data.yaml", "most: 7000\n")
	publish()
	server.WaitLog("it is not signed")
	wantMost(t, server, app, 70)

	s.MustRun("policy", "bundle", "--signing-key", signed[1], "--output", "ours.tar.gz")
	run("opa", "build", "--bundle", "ours.tar.gz", "--verification-key", filepath.Join(host.Dir, "bundle.pem"), "--signing-alg", "ES256")
}
