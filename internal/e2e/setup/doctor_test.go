package setup

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestDoctorFailsWhileKannaIsDownOrItsPasswordIsWrong(t *testing.T) {
	t.Parallel()
	k, app := kannatest.Start(t, kannatest.Options{}), harness.NewApp(t)
	both := k.Config() + strings.TrimPrefix(app.Config(), "upstreams:\n")
	s := harness.Start(t, harness.Options{Config: both})
	elsewhere := harness.New(t, harness.Options{Env: []string{"POSTERN_TOKEN=" + harness.Password}})
	examine := func(code int, texts ...string) {
		t.Helper()
		expect(t, s.Run("doctor"), code, texts...)
		expect(t, s.Run("doctor", s.URL+"/mcp"), code, texts...)
		for _, path := range []string{"/mcp", "/mcp/kanna"} {
			expect(t, elsewhere.Run("doctor", s.URL+path, "--bearer"), code, texts...)
		}
		expect(t, s.Run("doctor", s.URL+"/mcp/app"), 0, "up: app")
		expect(t, elsewhere.Run("doctor", s.URL+"/mcp/app", "--bearer"), 0)
	}
	examine(0)
	expect(t, elsewhere.Run("doctor", s.URL+"/mcp"), 0, "nothing shows that the apps behind this server are up")

	s.WriteConfig(strings.Replace(both, `password: "`, `password: "not-`, 1))
	s.Reload()
	examine(1, "wrong password for Kanna")

	k.Stop()
	s.WriteConfig(both)
	s.Reload()
	examine(1, "cannot reach Kanna")
}

func TestKannaIsToldWhichClientUsedThePassword(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	s := harness.Start(t, harness.Options{Config: k.Config("attribute: true")})
	for want, client := range map[string]harness.Client{
		`from "codex"`:        {Name: "codex", Revision: harness.Revision2025},
		`from "claude-code"`:  {Name: "claude-code"},
		`from "token:laptop"`: {Name: "another", Token: s.Token("laptop")},
	} {
		chat := k.NewProject().NewChat()
		harness.Call(t, s.Connect(client), "send_message", kannatest.Object{"chatId": chat, "content": "Hello"})
		if prompts := k.Prompts(chat); len(prompts) != 1 || !strings.Contains(prompts[0], want) {
			t.Errorf("Kanna was given %q, want %s", prompts, want)
		}
	}
}
