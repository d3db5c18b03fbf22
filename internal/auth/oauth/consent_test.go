package oauth

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func (s *site) count(prefix string) (lines int) {
	for _, line := range s.log {
		if strings.HasPrefix(line, prefix) {
			lines++
		}
	}
	return lines
}

// link is the target of the link with that id.
func link(t *testing.T, page *forms.Page, id string) *url.URL {
	t.Helper()
	found := regexp.MustCompile(`id="` + id + `" href="([^"]*)"`).FindStringSubmatch(page.HTML)
	if found == nil {
		t.Fatalf("no link %s in: %s", id, page.Text())
	}
	return get(page.URL.Parse(html.UnescapeString(found[1])))
}

func TestAllowPressedAgainLeadsToTheSameSignIn(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	consent := a.open().Submit("password", password)
	answers := make([]*forms.Page, 8)
	var taps sync.WaitGroup
	for i := range answers {
		taps.Go(func() { answers[i] = consent.Submit("decision", "allow") })
	}
	taps.Wait()
	code := a.returned(consent.Submit("decision", "allow")).Get("code")
	for _, answer := range answers {
		if a.returned(answer).Get("code") != code {
			t.Error("two taps got different codes")
		}
	}
	a.stays(consent.Submit("decision", "allow", "read_only", "yes"), 400, "This sign-in is over")
	a.stays(consent.Submit("decision", "deny"), 400, "This sign-in is over")

	access := a.redeem(code).ok().text("access_token")
	a.stays(consent.Submit("decision", "allow"), 200, "Already connected")
	a.call("/mcp", access).ok()
	if a.count("grant ") != 1 || a.code() == code {
		t.Errorf("the code is not this sign-in's alone, or the log is wrong: %q", a.log)
	}
	a.wantLogged("sign_in ", `"step":"login"`, `"client_name":"Notes"`)
	a.wantLogged("grant ", `"step":"consent"`, `"resource":"/mcp"`)
}

func TestDenyPressedAgainStillReturnsAndCannotBecomeAllow(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	consent := a.open().Submit("password", password)
	for range 2 {
		if query := a.returned(consent.Submit("decision", "deny")); query.Get("error") != accessDenied || query.Has("code") {
			t.Errorf("Deny sent %v", query)
		}
	}
	a.stays(consent.Submit("decision", "allow"), 400, "This sign-in is over")
	a.wantLogged("sign_in_failed ", `"step":"consent"`, `"reason":"denied"`)
}

func TestAllowGrantsOnlyTheAccountThatThePageShowed(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet+", "+withLogin).newApp()
	provider := a.addIssuer(providerURL)
	a.setPolicy(staffEnter)
	login := a.open()
	asPassword := login.Submit("password", password)
	asAnn := a.stays(login.Submit("provider", providerURL), 200, "ann@example.com")
	provider.Person = provider.Person.With(claims{"sub": "u2", "email": "bo@example.com"})
	asBo := a.stays(login.Submit("provider", providerURL), 200, "bo@example.com")

	for _, stale := range []*forms.Page{asPassword, asAnn} {
		a.stays(stale.Submit("decision", "allow"), 409, "Nothing was allowed", "bo@example.com")
	}
	login.Submit("password", password)
	shownAgain := a.stays(asBo.Submit("decision", "allow"), 409, "Whoever has the password")
	if a.count("grant ") > 0 {
		t.Errorf("something was granted: %q", a.log)
	}
	code := a.returned(shownAgain.Submit("decision", "allow")).Get("code")
	a.stays(asAnn.Submit("decision", "allow"), 400, "This sign-in is over")
	a.call("/mcp", a.redeem(code).ok().text("access_token")).ok(`"ID":"password"`)
}

func TestARefusedPersonCanSwitchAccountOrReturn(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	a.setPolicy(staffEnter)
	ann := provider.Person
	// Unless it is told to ask, the provider goes on with whoever is signed in there.
	a.hosts["id.example"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/authorize" {
			provider.Person = map[string]claims{"": {"sub": "private"}, "login": ann}[r.FormValue("prompt")]
		}
		provider.ServeHTTP(w, r)
	})
	browser := a.browser()
	refused := a.stays(browser.Open(a.authorizeURL()).Submit("provider", providerURL), 403, "Use another account at Acme")
	back := link(t, refused, "back")
	if query := back.Query(); !strings.HasPrefix(back.String(), callback) || query.Get("error") != accessDenied || query.Get("state") != "xyz" || query.Get("iss") != origin {
		t.Errorf("the way back is %v", back)
	}
	consent := a.stays(refused.Submit("provider", providerURL), 200, "Allow this app?", "ann@example.com")
	again := a.stays(browser.Open(link(t, consent, "another").String()), 200, "Use another account at Acme")
	a.returned(again.Submit("provider", providerURL).Submit("decision", "allow"))
}
