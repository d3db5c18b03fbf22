package sites_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

func cookiesAt(b *forms.Browser, origin string) (header string) {
	at, _ := url.Parse(origin)
	for _, cookie := range b.Jar.Cookies(at) {
		header += cookie.String() + "; "
	}
	return header
}

func TestOnlyAnAdministratorOpensASite(t *testing.T) {
	app := newWebApp(t)
	s := start(t, consoletest.Auth+app.sites())
	for _, credential := range []string{harness.Password, s.Token("laptop"), consoletest.Password} {
		for _, path := range []string{"/", "/ws", "/mcp", "/console", "/readyz"} {
			if status, _, _ := send(t, s.browser(), http.MethodPost, s.site+path, nil, "Authorization", "Bearer "+credential); status != http.StatusForbidden {
				t.Errorf("%s with a bearer token: %d", path, status)
			}
		}
	}
	b := s.browser()
	login := b.Open(s.site + "/chat/7?view=a%20b")
	if login.URL.Hostname() != consoleName {
		t.Fatalf("the password is asked for at %v", login.URL)
	}
	login = login.Submit("password", harness.Password)
	wantPage(t, login, http.StatusForbidden, "not the admin password")
	app.sawNothing(t)

	page := login.Submit("password", consoletest.Password)
	if wantPage(t, page, http.StatusOK, "The app got"); page.URL.String() != s.site+"/chat/7?view=a%20b" {
		t.Errorf("signing in led to %v", page.URL)
	}
	if events := s.Audit("site_sign_in"); len(events) != 1 || events[0].Text("site") != siteName || events[0].Text("by") != "admin" || events[0].Text("address") != "127.0.0.1" {
		t.Errorf("the audit log has %v", events)
	}
	for _, r := range app.take() {
		if seen := fmt.Sprint(r.Header); strings.Contains(seen, "postern-") || strings.Contains(seen, "pass=") {
			t.Errorf("the app got %s", seen)
		}
	}

	// Each cookie is good in one place.
	ofSite, ofConsole := cookiesAt(b, s.site), cookiesAt(b, s.console)
	for place, cookie := range map[string]string{s.other: ofSite, s.site: strings.ReplaceAll(ofConsole, "postern-console", "postern-site") + ofConsole} {
		if status, _, _ := send(t, s.browser(), http.MethodGet, place, nil, "Cookie", cookie); status != http.StatusForbidden {
			t.Errorf("%s took another place's cookie: %d", place, status)
		}
	}
	if _, _, text := send(t, s.browser(), http.MethodGet, s.console+"/console", nil, "Cookie", strings.ReplaceAll(ofSite, "postern-site", "postern-console")); !strings.Contains(text, "Admin password") {
		t.Error("the console took a site's cookie")
	}
	app.sawNothing(t)
	wantPage(t, b.Open(s.other), http.StatusOK, "The app got")
}

func TestAPassWorksOnlyInTheBrowserThatAskedForIt(t *testing.T) {
	app := newWebApp(t)
	s := start(t, consoletest.Auth+app.sites())
	b, stranger := forms.New(asTab{s.transport}, s.console), s.browser()
	arrival := b.Open(s.site+"//elsewhere.example/").Submit("password", consoletest.Password).Leaves.String()
	stranger.Open(s.site) // it now has a cookie of its own
	for _, address := range []string{arrival, strings.Replace(arrival, siteName, otherName, 1), s.site + "/.postern/arrive"} {
		wantPage(t, stranger.Open(address), http.StatusForbidden, "began in another browser")
		wantPage(t, s.browser().Open(address), http.StatusForbidden, "began in another browser")
	}
	wantPage(t, b.Open(s.console+"/console/site?name=elsewhere.example"), http.StatusNotFound, "No such site")
	app.sawNothing(t)
	for range 2 { // as in two tabs
		if next := b.Open(arrival).Leaves; next == nil || next.Hostname() != siteName {
			t.Fatalf("the pass led to %v", next)
		}
	}
	wantPage(t, b.Open(s.site), http.StatusOK, "The app got")
}

func TestASiteFollowsAPersonsRole(t *testing.T) {
	issuer := issuertest.New("")
	issuer.Person = issuertest.Claims{"email": "oncall@example.com", "email_verified": true}
	issuer.URL = harness.Serve(t, issuer)
	app := newWebApp(t)
	as := func(role string) string {
		return app.sites() + fmt.Sprintf("auth: {issuers: [{url: %q, login: {client_id: postern}}]}\npolicy: {settings: {login: {%s: [{emails: [oncall@example.com]}]}}}", issuer.URL, role)
	}
	s := start(t, as("approvers"))
	b := s.browser(issuer.URL)
	wantPage(t, b.Open(s.site).Submit("provider", issuer.URL), http.StatusForbidden, "For administrators only")
	app.sawNothing(t)

	s.WriteConfig(s.base + as("administrators"))
	s.Reload()
	wantPage(t, b.Open(s.site), http.StatusOK, "The app got")
	if events := s.Audit("site_sign_in"); len(events) != 1 || events[0].Text("by_email") != "oncall@example.com" {
		t.Errorf("the audit log has %v", events)
	}
	conn := s.echoing(t, b)

	s.WriteConfig(s.base + as("viewers"))
	s.Reload()
	wantEnd(t, conn)
	wantPage(t, b.Open(s.site), http.StatusForbidden, "For administrators only")
}

func TestAWebSocketEndsWithWhatOpenedIt(t *testing.T) {
	app := newWebApp(t)
	s := start(t, consoletest.Auth+app.sites())
	leaving, staying := s.administrator(t), s.administrator(t)
	ended, kept := s.echoing(t, leaving), s.echoing(t, staying)
	s.Reload()
	wantPage(t, leaving.Open(s.console+"/console/tools").Submit(), http.StatusOK, "Admin password") // the first form signs out
	wantEnd(t, ended)
	wantPage(t, leaving.Open(s.site), http.StatusOK, "Admin password")
	wantEcho(t, kept)

	s.Restart() // which fails the test if it had to wait for the socket
	wantEnd(t, kept)
	kept = s.echoing(t, staying)
	s.WriteConfig(s.base + consoletest.Auth + strings.Replace(app.sites(), siteName+": {upstream: app}, ", "", 1))
	s.Reload()
	wantEnd(t, kept)
	wantPage(t, staying.Open(s.site), http.StatusForbidden, "does not answer to that Host")
}

func TestOffClosesEverySite(t *testing.T) {
	app := newWebApp(t)
	s := start(t, consoletest.Auth+app.sites())
	b := s.administrator(t)
	conn := s.echoing(t, b)
	app.take()

	s.MustRun("off")
	wantEnd(t, conn)
	for _, site := range []string{s.site, s.other} {
		wantPage(t, b.Open(site), http.StatusServiceUnavailable, "Postern is off")
	}
	if status, _, _ := send(t, b, http.MethodPost, s.site, nil); status != http.StatusServiceUnavailable {
		t.Errorf("a page that was open got %d", status)
	}
	app.sawNothing(t)
	wantPage(t, b.Open(s.console+"/console"), http.StatusOK, "Switch on")

	s.MustRun("on")
	wantPage(t, b.Open(s.site), http.StatusOK, "The app got")
}

func TestPolicyGuardsASite(t *testing.T) {
	app := newWebApp(t)
	config := consoletest.Auth + app.sites() + "policy: {settings: {origins: [\"https://*.postern.test:*\"]}}"
	s := start(t, config)
	b := s.administrator(t)
	app.take()
	for _, origin := range []string{s.other, s.console, "null"} {
		if status, header, _ := send(t, b, http.MethodPost, s.site, nil, "Origin", origin); status != http.StatusForbidden || header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("from %s: %d %v", origin, status, header)
		}
	}
	s.WriteFile("policy/sites.rego", `package postern.http

deny contains {"rule": "no-terminal", "message": "Not from outside."} if {
	input.site != ""
	startswith(input.path, "/terminal")
}`)
	s.WriteConfig(s.base + config)
	s.Reload()
	wantPage(t, b.Open(s.site+"/terminal/1"), http.StatusForbidden, "no-terminal")
	app.sawNothing(t)
	if status, _, _ := send(t, b, http.MethodPost, s.site, nil, "Origin", s.site); status != http.StatusOK {
		t.Errorf("from its own page: %d", status)
	}
}
