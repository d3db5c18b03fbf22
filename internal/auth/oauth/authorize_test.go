package oauth

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/store"
)

func TestEverySpellingOfAResourceIsTheSame(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	spellings := []string{origin, origin + "/", origin + "/mcp", origin + "/mcp/", "HTTPS://MCP.Example.com:443/mcp?x=1", ""}
	for i, spelling := range spellings {
		tokens := a.redeem(a.code("resource", spelling), "resource", spellings[(i+1)%len(spellings)]).ok()
		a.call("/mcp", tokens.text("access_token")).ok()
	}
}

func TestATokenWorksOnlyAtItsOwnEndpoint(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	docs, refresh := a.signIn("resource", origin+"/mcp/docs")
	all, _ := a.signIn()
	a.call("/mcp/docs/", docs).ok()
	a.call("/mcp/board", docs).want(401, "invalid_token", "resource="+origin+"/mcp/board")
	a.call("/mcp", docs).want(401, "invalid_token")
	a.call("/mcp/docs", all).want(401, "invalid_token")
	a.refresh(refresh, "resource", origin+"/mcp").want(400, invalidTarget)
	a.redeem(a.code(), "resource", "https://other.example/mcp").want(400, invalidTarget)
}

func TestScopesThatCannotBeGrantedAreLeftOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	a := s.newApp()
	for asked, granted := range map[string]string{
		"": "mcp:read mcp:write", "openid email profile": "mcp:read mcp:write", "mcp:write": "mcp:read mcp:write",
		"mcp:read offline_access admin": "mcp:read",
	} {
		a.redeem(a.code("scope", asked)).ok(`"scope":"`+granted+`"`, "refresh_token")
	}
	s.create(NewClient{Name: "reader", Public: true, RedirectURIs: []string{callback}, Rights: store.Rights{Scopes: []string{auth.ScopeRead}}})
	reader := &app{s, "reader", callback}
	reader.redeem(reader.code("scope", "mcp:write")).ok(`"scope":"mcp:read"`)
}

func TestTheReadOnlyChoiceLastsThroughRefreshes(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	code := a.returned(a.open().Submit("password", password).Submit("decision", "allow", "read_only", "yes")).Get("code")
	first := a.redeem(code).ok(`"scope":"mcp:read"`)
	next := a.refresh(first.text("refresh_token"), "scope", "mcp:read mcp:write").ok(`"scope":"mcp:read"`)
	a.call("/mcp", next.text("access_token")).ok(`"Scopes":["mcp:read"]`)
}

func TestStateComesBackAsItWasWhateverItsLength(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newAppAt("https://app.example/cb?tenant=7")
	for _, state := range []string{"", "1", "a b+c&code=x#<é>", strings.Repeat("s", 2300)} {
		query := a.returned(a.open("state", state).Allow(password))
		if query.Get("state") != state || query.Has("state") == (state == "") || len(query["code"]) != 1 || query.Get("tenant") != "7" {
			t.Errorf("state %q came back in %v", state, query)
		}
	}
	a.stays(a.open("state", strings.Repeat("s", 4000)), 400, "too long")
}

func TestALoopbackRedirectMayChangeItsPortAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	local, hosted := s.newAppAt("http://127.0.0.1:33418/"), s.newAppAt("https://app.example/cb")
	local.redirect = "http://127.0.0.1:59656/"
	local.signIn()
	hosted.signIn("redirect_uri", "")
	for _, uri := range []string{"http://127.0.0.1:59656/x", "http://localhost:33418/", "https://127.0.0.1:33418/", "http://127.0.0.1:1@app.example/"} {
		s.stays(local.open("redirect_uri", uri), 400, "not a redirect_uri that it registered")
	}
	for _, uri := range []string{"https://app.example:444/cb", "https://app.example/cb/", "https://app.example/cb?x", "https://app.example.other.example/cb"} {
		s.stays(hosted.open("redirect_uri", uri, "code_challenge", ""), 400, "not a redirect_uri that it registered")
	}
	s.stays(s.browser().Open(hosted.authorizeURL()+"&redirect_uri=https://other.example"), 400, "given twice")
	s.wantLogged("refused authorize: unregistered-redirect-uri")
}

func TestMistakesInAuthorizeGoBackToTheClient(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	for _, c := range []struct{ name, value, code string }{
		{"code_challenge", "", invalidRequest},
		{"code_challenge", "short", invalidRequest},
		{"code_challenge_method", "plain", invalidRequest},
		{"code_challenge_method", "", invalidRequest},
		{"response_type", "token", unsupportedResponseType},
		{"response_type", "", invalidRequest},
		{"response_mode", "fragment", invalidRequest},
		{"prompt", "none", "interaction_required"},
		{"resource", "https://other.example/mcp", invalidTarget},
		{"resource", origin + "/mcp/nothing", invalidTarget},
		{"resource", origin + "/mcp#x", invalidTarget},
	} {
		if query := a.returned(a.open(c.name, c.value)); query.Get("error") != c.code || query.Get("error_description") == "" || query.Has("code") {
			t.Errorf("%s=%s: %v", c.name, c.value, query)
		}
	}
	a.stays(a.open("client_id", ""), 400, "no client_id")
	a.create(NewClient{Name: "agent"})
	a.stays(a.open("client_id", "agent"), 400, "--redirect-uri")
}

func TestNobodyIsForwardedToASiteThatNobodyHasAllowed(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newAppAt("https://app.example/cb")
	shown := a.stays(a.open("code_challenge", ""), 400, "PKCE is required", "Return to app.example")
	a.wantText(shown.HTML, `href="https://app.example/cb?error=invalid_request`)
	a.signIn()
	a.returned(a.open("code_challenge", ""))
}

func TestPagesCannotBeFramedCachedOrScriptedAndBlockNoRedirect(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	const name = `<script>x()</script>"><b>`
	a := &app{s, s.register(`{"client_name":"<script>x()</script>\"><b>\u202e\n","redirect_uris":["app://claude.ai/cb"]}`).text("client_id"), "app://claude.ai/cb"}
	login := s.stays(a.open(), 200, name+`\u202e`)
	consent := s.stays(login.Submit("password", password), 200, name, "the app for app: links", "not verified")
	for _, p := range []*forms.Page{login, consent, a.open("redirect_uri", name)} {
		policy := p.Header.Get("Content-Security-Policy")
		s.wantText(policy, "default-src 'none'", "frame-ancestors 'none'")
		if strings.Contains(policy, "form-action") || strings.Contains(p.HTML, "<script") ||
			p.Header.Get("X-Frame-Options") != "DENY" || p.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s: %v\n%s", p.URL.Path, p.Header, p.HTML)
		}
	}
	s.wantText(s.do(http.MethodGet, strings.TrimPrefix(a.authorizeURL(), origin), "").header.Get("Set-Cookie"), "__Host-", "HttpOnly", "Secure", "SameSite=Lax")
}

func TestFormsWorkOnlyFromTheBrowserAndPageThatBeganThem(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	browser := a.browser()
	login := browser.Open(a.authorizeURL())
	id, cookie := login.URL.Query().Get("flow"), browser.Jar.Cookies(login.URL)[0]
	allow := params("flow", id, "decision", "allow")
	refused := func(got answer, status int) {
		t.Helper()
		if got.status != status || got.header.Get("Location") != "" {
			t.Errorf("got %d %v", got.status, got.header)
		}
	}
	refused(a.post(consentPath, allow, "Cookie", cookie.String()), 400) // before signing in
	refused(a.post(loginPath, params("flow", id, "password", password)), 400)
	a.stays(a.browser().Open(login.URL.String()), 400, "another browser")

	consent := login.Submit("password", password)
	refused(a.post(consentPath, allow), 400)
	refused(a.post(consentPath, params("decision", "allow"), "Cookie", cookie.String()), 400)
	refused(a.post(consentPath, params("flow", id), "Cookie", cookie.String()), 400)
	refused(a.post(consentPath, allow, "Cookie", cookie.String(), "Sec-Fetch-Site", "same-site"), 403)
	refused(a.post(consentPath, allow, "Cookie", cookie.String(), "Origin", "https://other.example"), 403)
	other := a.browser()
	refused(a.post(consentPath, allow, "Cookie", cookie.Name+"="+other.Jar.Cookies(other.Open(a.authorizeURL()).URL)[0].Value), 400)
	a.returned(consent.Submit("decision", "allow"))
}

func TestSignInsInSeveralTabsAreIndependentBoundedAndLapse(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		browser := a.browser()
		var tabs []*forms.Page
		for i := range 40 {
			tabs = append(tabs, browser.Open(a.authorizeURL("state", string(rune('A'+i)))))
		}
		if kept := len(browser.Jar.Cookies(get(url.Parse(origin)))); kept < 10 || kept > 20 {
			t.Errorf("%d cookies", kept)
		}
		if state := a.returned(tabs[33].Allow(password)).Get("state"); state != string(rune('A'+33)) {
			t.Errorf("state %s", state)
		}
		consent := tabs[38].Submit("password", password)
		time.Sleep(flowLasts)
		a.stays(consent.Submit("decision", "allow"), 400, "30 minutes")
	})
}

func TestThePageAndBearerGuessesShareOneThrottle(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		access, _ := a.signIn()
		a.call("/mcp", "guess").want(401, "invalid_token")
		page := a.stays(a.open().Submit("password", ""), 400, "Enter the password")
		page = a.stays(page.Submit("password", "guess"), 403, "That password is wrong. Password")
		page = a.stays(page.Submit("password", "guess"), 403, "That password is wrong.", "Try again in 10s")
		page = a.stays(page.Submit("password", password), 429, "Try again in 10s")
		a.call("/mcp", password).want(429, temporarilyUnavailable)
		a.call("/mcp", access).ok()
		if page.Header.Get("Retry-After") != "10" {
			t.Errorf("%v", page.Header)
		}
		time.Sleep(10 * time.Second)
		a.returned(page.Allow(" " + password + "\n"))
		a.wantLogged("refused login: wrong-password")
	})
}

func TestWithoutAPasswordThePageSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.create(NewClient{Name: "agent"})
	s.stays(s.newApp().open(), 200, "Nobody can sign in", "auth.password")
}
