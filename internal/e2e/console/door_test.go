package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

var (
	pages   = []string{"", "/activity", "/activity/0a", "/approvals", "/approvals/0a", "/clients", "/clients/setup", "/tools", "/diagnostics", "/nowhere"}
	actions = []string{"/switch", "/caps/reset", "/approvals/0a", "/clients/revoke", "/tools/accept", "/logout"}
)

func TestWithoutAnAdministratorThereIsNoConsole(t *testing.T) {
	t.Parallel()
	s, app := start(t, "")
	for _, path := range slices.Concat(pages, actions, []string{"/", "/login", "/callback"}) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if got := s.Do(method, "/console"+path, "password=", formType); got.Status != http.StatusNotFound || got.Body != "404 page not found\n" {
				t.Errorf("%s %s: %d %.80s", method, path, got.Status, got.Body)
			}
		}
	}
	s.WriteConfig(app.Config() + consoletest.Auth)
	if !s.Reload() || !signIn(t, s).isIn(s) {
		t.Error("a reload did not open the console")
	}
}

func TestAServerWithoutAFileTakesTheAdminPasswordFromItsEnvironment(t *testing.T) {
	t.Parallel()
	addr := harness.FreeAddr(t)
	s := harness.Start(t, harness.Options{
		Addr: addr, Args: []string{"--upstream", harness.NewApp(t).URL, "--listen", addr}, Env: []string{"POSTERN_ADMIN=" + consoletest.Password},
	})
	if !signIn(t, s).isIn(s) {
		t.Error("the console is shut")
	}
}

func TestNoClientCredentialOpensTheConsoleOrDecidesAHold(t *testing.T) {
	t.Parallel()
	s, app := start(t, consoletest.Auth+roomToGuess)
	id := hold(t, s.Connect(harness.Client{}), "pay", "rent")
	secret := field(t, s.MustRun("client", "create", "agent", "--json"), "client_secret")
	agent := field(t, s.Do(http.MethodPost, "/oauth/token", "grant_type=client_credentials&client_id=agent&client_secret="+secret, formType).Body, "access_token")
	a := signIn(t, s)

	for name, credential := range map[string]string{
		"password": harness.Password, "token": s.Token("ci"), "grant": accessToken(t, s, "app"), "agent": agent, "secret": secret,
	} {
		if name != "secret" && statusWith(s, credential) != http.StatusOK {
			t.Errorf("the %s does not even work on /mcp", name)
		}
		if got := s.Do(http.MethodPost, "/console/login", "password="+credential, formType); got.Status != http.StatusForbidden || got.Header.Get("Set-Cookie") != "" {
			t.Errorf("signing in with the %s: %d, cookie %q", name, got.Status, got.Header.Get("Set-Cookie"))
		}
		headers := []string{formType, "Authorization: Bearer " + credential, "Cookie: postern-console=" + credential}
		wantTurnedAway := func(method, path string) {
			got := s.Do(method, "/console"+path, "verdict=approve&csrf="+a.csrf, headers...)
			if got.Status != http.StatusSeeOther || !strings.HasPrefix(got.Header.Get("Location"), "/console/login") {
				t.Errorf("%s %s with the %s: %d", method, path, name, got.Status)
			}
		}
		for _, path := range pages {
			wantTurnedAway(http.MethodGet, path)
		}
		for _, path := range slices.Concat(actions, []string{"/approvals/" + id}) {
			wantTurnedAway(http.MethodPost, path)
		}
	}

	// Nor does an administrator's browser, when a link or another site sends it.
	decide := "/console/approvals/" + id
	if got := s.Do(http.MethodGet, decide+"?verdict=approve&csrf="+a.csrf, "", a.cookie); got.Status != http.StatusOK {
		t.Errorf("opening the link: %d", got.Status)
	}
	for name, got := range map[string]harness.Response{
		"no token":                s.Do(http.MethodPost, decide, "verdict=approve", formType, a.cookie),
		"a token in the address":  s.Do(http.MethodPost, decide+"?csrf="+a.csrf, "verdict=approve", formType, a.cookie),
		"another session's token": s.Do(http.MethodPost, decide, "verdict=approve&csrf="+signIn(t, s).csrf, formType, a.cookie),
		"a page on another port":  s.Do(http.MethodPost, decide, "verdict=approve&csrf="+a.csrf, formType, a.cookie, "Sec-Fetch-Site: same-site"),
		"signing in from outside": s.Do(http.MethodPost, "/console/login", "password="+consoletest.Password, formType, "Sec-Fetch-Site: cross-site"),
	} {
		if got.Status != http.StatusForbidden {
			t.Errorf("%s: %d", name, got.Status)
		}
	}
	if pending := s.MustRun("approvals", "list", "--json"); !strings.Contains(pending, id) || len(app.Calls()) > 0 {
		t.Fatalf("the hold was decided: the app saw %v, and pending are %s", app.Calls(), pending)
	}

	a.post(s, decide, "verdict=approve")
	harness.Eventually(t, "the approved call", func() bool { return slices.Equal(app.Calls(), []string{"pay"}) })
}

func TestNoAdminCredentialWorksForAClient(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth+roomToGuess)
	a := signIn(t, s)
	for name, got := range map[string]int{
		"the admin password":   statusWith(s, consoletest.Password),
		"the cookie as bearer": statusWith(s, a.secret),
		"the form token":       statusWith(s, a.csrf),
		"the cookie":           s.Do(http.MethodPost, "/mcp", ping, a.cookie, "Content-Type: application/json").Status,
	} {
		if got != http.StatusUnauthorized {
			t.Errorf("%s on /mcp: %d", name, got)
		}
	}
	page, redeem := authorize(t, s, "app")
	wantText(t, page.Submit("password", consoletest.Password).Text(), "That password is wrong")
	if got := statusWith(s, redeem(page.Allow(harness.Password))); got != http.StatusOK {
		t.Errorf("a client's own sign-in: %d", got)
	}
}

func TestTheConsoleHasItsOwnThrottle(t *testing.T) {
	t.Parallel()
	const limits = "policy: {settings: {login: {guesses: {max: 1, per: 1h}, admin_guesses: {max: 2, per: 1h}}}}\n"
	s, _ := start(t, consoletest.Auth+"trusted_proxies: [127.0.0.1]\n"+limits)
	const here, there = "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2"
	login := func(from, password string) int {
		return s.Do(http.MethodPost, "/console/login", "password="+password, formType, from).Status
	}
	got := []int{
		login(here, "wrong"), login(here, "+"+consoletest.Password+"%0A"), login(here, "wrong"), login(here, consoletest.Password),
		s.Post("/mcp", ping, here).Status,
		s.Post("/mcp", ping, there, "Authorization: Bearer wrong").Status, s.Post("/mcp", ping, there).Status, login(there, consoletest.Password),
	}
	if want := []int{403, 303, 403, 429, 200, 401, 429, 303}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	s.Stop()
	wantText(t, fmt.Sprint(s.Audit("refused")), "console: wrong-password", "console: login-admin-guesses")
}

func TestSessionsOutliveARestartButNotSignOutOrThePassword(t *testing.T) {
	t.Parallel()
	s, app := start(t, consoletest.Auth)
	staying, leaving := signIn(t, s), signIn(t, s)
	s.Restart()
	if !staying.isIn(s) || !leaving.isIn(s) {
		t.Fatal("a restart ended a session")
	}
	leaving.post(s, "/console/logout", "")
	if leaving.isIn(s) || !staying.isIn(s) {
		t.Errorf("after one signed out, it is in: %v, and the other: %v", leaving.isIn(s), staying.isIn(s))
	}
	wantAudited(t, s, "console_sign_in", "admin")
	wantAudited(t, s, "console_sign_out", "admin")

	s.WriteConfig(app.Config() + strings.Replace(consoletest.Auth, consoletest.Password, "quite-another-password", 1))
	if !s.Reload() || staying.isIn(s) {
		t.Error("a session outlived its password")
	}
}

func TestSigningInLeadsOnlyToTheConsole(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	const asked = "/console/activity?outcome=denied"
	if page := forms.New(nil, s.URL).Open(s.URL+asked).Submit("password", consoletest.Password); page.URL.RequestURI() != asked {
		t.Errorf("signing in led to %s", page.URL)
	}
	for _, next := range []string{"//example.com", "https://example.com/console", `/console/..\..\x`, "/console/../oauth/login", "/console\n"} {
		got := s.Do(http.MethodPost, "/console/login", url.Values{"password": {consoletest.Password}, "next": {next}}.Encode(), formType)
		if got.Header.Get("Location") != "/console" {
			t.Errorf("%q led to %q", next, got.Header.Get("Location"))
		}
		wantText(t, got.Header.Get("Set-Cookie"), "HttpOnly", "SameSite=Lax")
	}
}

// provider serves an identity provider that signs everyone in as that person.
func provider(t *testing.T, person issuertest.Claims) string {
	issuer := issuertest.New("")
	issuer.Person = person
	issuer.URL = harness.Serve(t, issuer)
	return issuer.URL
}

func TestAProvidersGroupOpensTheConsole(t *testing.T) {
	t.Parallel()
	member := provider(t, issuertest.Claims{"email": "oncall@example.com", "groups": []string{"staff", "security"}})
	outsider := provider(t, issuertest.Claims{"email": "<b>@example.com", "groups": []string{"staff"}})
	anonymous := provider(t, issuertest.Claims{"groups": []string{"security"}, "is_anonymous": true})
	unlisted := provider(t, issuertest.Claims{"groups": []string{"security"}})
	auth := func(group string) (config string) {
		for _, url := range []string{member, outsider, anonymous} {
			config += fmt.Sprintf("    - {url: %q, login: {client_id: postern, admin_groups: [%s]}}\n", url, group)
		}
		return "auth:\n  issuers:\n" + config + fmt.Sprintf("    - {url: %q, login: {client_id: postern}}\n", unlisted)
	}
	s, app := start(t, auth("security"))
	s.MustRun("off")
	through := func(issuer string) (*forms.Browser, *forms.Page) {
		b := forms.New(nil, s.URL, issuer)
		return b, b.Open(s.URL+"/console/tools").Submit("provider", issuer)
	}
	for issuer, why := range map[string]string{outsider: "<b>@example.com, which is in none of the admin_groups", anonymous: "Anonymous accounts", unlisted: "not offered"} {
		b, page := through(issuer)
		if wantText(t, page.Text(), why); b.Open(s.URL+"/console").URL.Path != "/console/login" {
			t.Errorf("let in, despite: %s", why)
		}
	}
	if got := s.Do(http.MethodPost, "/console/login", "password=", formType); got.Status != http.StatusForbidden {
		t.Errorf("an empty password, where there is none: %d", got.Status)
	}

	// The way back from the provider works only in the browser that left.
	back := forms.New(nil, member).Open(forms.New(nil, s.URL).Open(s.URL+"/console").Submit("provider", member).Leaves.String()).Leaves
	wantText(t, forms.New(nil, s.URL).Open(back.String()).Text(), "began in another browser")

	b, page := through(member)
	if page.URL.Path != "/console/tools" {
		t.Fatalf("a member came to %s: %s", page.URL, page.Text())
	}
	wantText(t, page.Submit("to", "on").Text(), "oncall@example.com", "Switched on")
	wantAudited(t, s, "on", "oidc:"+member+"#u1", "by_email", "oncall@example.com")

	s.WriteConfig(app.Config() + auth("auditors"))
	if !s.Reload() || b.Open(s.URL+"/console").URL.Path != "/console/login" {
		t.Error("a session outlived its group")
	}
}

func TestTheManualsRuleKeepsTheConsoleToOneNetwork(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "console.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, rule, _ := strings.Cut(string(manual), "```rego\n")
	rule, _, _ = strings.Cut(rule, "```")
	s := harness.Start(t, harness.Options{
		Config: harness.NewApp(t).Config() + consoletest.Auth + "trusted_proxies: [127.0.0.1]", Files: map[string]string{"policy/office.rego": rule},
	})
	const office, home = "X-Forwarded-For: 192.0.2.7", "X-Forwarded-For: 2001:db8::1"
	got := []int{s.Do(http.MethodGet, "/console/login", "", office).Status, s.Do(http.MethodGet, "/console/login", "", home).Status, s.Post("/mcp", ping, home).Status}
	if want := []int{200, 403, 200}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
