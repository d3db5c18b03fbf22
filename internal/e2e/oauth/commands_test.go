package oauth_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func wantFailure(t *testing.T, out harness.Output, parts ...string) {
	t.Helper()
	if out.Code == 0 || out.Stdout != "" {
		t.Errorf("exit %d, and printed %q", out.Code, out.Stdout)
	}
	wantText(t, out.Stderr, parts...)
}

func TestNamedTokensBesideARunningServer(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config(), Files: map[string]string{"policy/seats.rego": `package postern.request

deny contains {"rule": "seats", "message": "No."} if {
	input.action.name == "echo"
	"guests" in input.caller.groups
	input.caller.attributes.seats > 2
}`}})
	reader := s.Token("intern", "--scope", "mcp:read", "--group", "guests", "--attribute", "seats:=2", "--expires", "90d")
	crowd := s.Token("crowd", "--group", "guests", "--attribute", "seats:=3")
	echoes(t, s, reader)
	for token, refused := range map[string][2]string{reader: {"erase", "scope"}, crowd: {"echo", "seats"}} {
		if rule := harness.Refusal(harness.Call(t, s.Connect(harness.Client{Token: token}), refused[0], nil)); rule != refused[1] || len(app.Calls()) != 1 {
			t.Errorf("%s was refused by %q, and the app saw %v", refused[0], rule, app.Calls())
		}
	}
	wantText(t, s.MustRun("token", "list"), "intern  mcp:read  ")
	wantText(t, s.MustRun("token", "list", "--json"), `"last_used"`, `"seats": 2`)
	wantFailure(t, s.Run("token", "create", "intern"), "already")
	wantFailure(t, s.Run("token", "create", "x", "--scope", "admin"), "mcp:read")
	wantFailure(t, s.Run("token", "create", "x", "--expires", "soon"), "90d")
	wantFailure(t, s.Run("token", "create", "x", "--attribute", "a:=b"), "not JSON")
	wantFailure(t, s.Run("token", "revoke", "nobody"), "token list")

	s.MustRun("token", "revoke", "intern")
	waitRefused(t, s, reader, http.StatusUnauthorized)
	s.WaitAudit("token_revoked", 1)
}

func TestClientsKeysAndRestarts(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config()})
	var created struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	if err := json.Unmarshal([]byte(s.MustRun("client", "create", "nightly", "--json")), &created); err != nil {
		t.Fatal(err)
	}
	agent := clientcredentials.Config{ClientID: created.ID, ClientSecret: created.Secret, TokenURL: s.URL + "/oauth/token"}
	agentToken, err := agent.Token(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c := register(t, s, "Notes\u202e\u009b", unvisited)
	token := c.finish(forms.New(nil, s.URL).Open(c.startURL()).Allow(harness.Password))

	s.Kill()
	s.Start()
	s.MustRun("keys", "rotate")
	wantText(t, s.MustRun("keys", "list"), "signs", "verifies until")
	echoes(t, s, agentToken.AccessToken)
	echoes(t, s, token.AccessToken)
	wantText(t, s.MustRun("client", "list"), "nightly", "created", c.ClientID, "registered", `Notes\u202e`)
	wantText(t, s.MustRun("client", "list", "--json"), `"grants": 1`, `Notes\u202e`)

	s.MustRun("client", "revoke", "nightly")
	waitRefused(t, s, agentToken.AccessToken, http.StatusUnauthorized)
	if _, err := agent.Token(t.Context()); err == nil {
		t.Error("a revoked agent got a token")
	}
	wantFailure(t, s.Run("client", "revoke", "nightly"), "client list")
	wantFailure(t, s.Run("client", "create", "x", "--public"), "redirect URI")

	s.MustRun("keys", "rotate", "--revoke")
	waitRefused(t, s, token.AccessToken, http.StatusUnauthorized)
	if token, err = c.refresh(token); err != nil {
		t.Fatal(err)
	}
	echoes(t, s, token.AccessToken)
	s.WaitAudit("key_rotated", 2)
}

func TestANewPasswordEndsTheOldOnesSignIns(t *testing.T) {
	t.Parallel()
	upstreams := newApp(t).Config()
	s := harness.Start(t, harness.Options{Config: upstreams})
	c, named := register(t, s, "Notes", unvisited), s.Token("ci")
	token := c.finish(forms.New(nil, s.URL).Open(c.startURL()).Allow(harness.Password))
	wantFailure(t, s.Run("password", "reset"), "auth.password")

	s.WriteConfig(upstreams + "auth: {password: another-long-password, client_metadata: {pinned: [gone.json]}}")
	wantFailure(t, s.Run("check"), "gone.json")
	if s.Reload() {
		t.Error("a missing file was taken")
	}
	echoes(t, s, token.AccessToken)

	s.WriteConfig(upstreams + "auth: {password: another-long-password}")
	s.Reload()
	for _, old := range []string{token.AccessToken, harness.Password} {
		if got := callWith(s, old); got.Status != http.StatusUnauthorized {
			t.Errorf("got %d %s", got.Status, got.Body)
		}
	}
	echoes(t, s, "another-long-password")
	echoes(t, s, named)
	if changed := s.WaitAudit("password_changed", 1)[0]; changed.Text("grants_ended") != "1" {
		t.Errorf("audited as %v", changed)
	}
}

func TestEveryCommandThatChangesAccessIsAudited(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config() + "auth: {admin_password: only-for-the-console}"})
	for _, c := range []struct{ command, event string }{
		{"password reset", "password_created"}, {"password reset", "password_changed"}, {"password remove", "password_removed"},
		{"token create ci", "token_created"}, {"token revoke ci", "token_revoked"},
		{"client create nightly", "client_created"}, {"client revoke nightly", "client_revoked"},
		{"keys rotate", "key_rotated"}, {"off", "off"}, {"on", "on"},
	} {
		s.MustRun(strings.Fields(c.command)...)
		s.WaitAudit(c.event, 1)
	}
}

func TestTheAdminPasswordNeverSignsAClientIn(t *testing.T) {
	t.Parallel()
	const admin = "only-for-the-console"
	upstreams := newApp(t).Config()
	s := harness.New(t, harness.Options{Config: upstreams + "auth: {password: " + admin + ", admin_password: " + admin + "}"})
	wantFailure(t, s.Run("check"), "admin_password", "choose another")

	s.WriteConfig(upstreams + "auth: {admin_password: " + admin + "}")
	generated := s.MustRun("password", "reset")
	s.Start()
	echoes(t, s, generated)
	if got := callWith(s, admin); got.Status != http.StatusUnauthorized {
		t.Errorf("got %d %s", got.Status, got.Body)
	}
	wantText(t, forms.New(nil, s.URL).Open(register(t, s, "Notes", unvisited).startURL()).Submit("password", admin).Text(), "wrong")

	for _, credential := range []string{generated, s.Token("ci")} {
		s.WriteConfig(upstreams + "auth: {admin_password: " + credential + "}")
		if s.Reload() || strings.Contains(s.Log(), credential) {
			t.Errorf("a client's credential was taken for the admin password, or logged:\n%s", s.Log())
		}
	}
}

func TestTheAuditLogNamesTheStepThatFailed(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config()})
	c := register(t, s, "Notes", unvisited)
	s.Do(http.MethodPost, "/oauth/register", `{"redirect_uris":["javascript:x"]}`)
	s.Do(http.MethodGet, "/oauth/authorize?client_id="+c.ClientID+"&redirect_uri=app://other", "")
	forms.New(nil, s.URL).Open(c.startURL()).Submit("password", "guess")
	if _, err := c.Exchange(t.Context(), "guess"); err == nil {
		t.Error("a made-up code worked")
	}
	s.Stop()
	var reasons string
	for _, event := range s.Audit("") {
		reasons += event.Text("reasons")
	}
	wantText(t, reasons, "register: bad-redirect-uri", "authorize: unregistered-redirect-uri", "login: wrong-password", "token: bad-code")
}
