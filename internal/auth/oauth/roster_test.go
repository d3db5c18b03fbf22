package oauth

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
	"github.com/postern-mcp/postern/internal/store"
)

// signedIn is a person's client, whose provider two replicas keep asking about them.
type signedIn struct {
	*app
	provider *issuertest.Issuer
	tokens   answer
}

func withPerson(t *testing.T, login string, test func(*signedIn)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := &signedIn{app: newSite(t, login).newApp()}
		p.provider = p.addIssuer(providerURL)
		p.provider.Renews = true
		p.setPolicy(staffEnter)
		p.tokens = p.redeem(p.returned(p.viaProvider().Submit("decision", "allow")).Get("code")).ok()
		for range 2 {
			go p.Roster().Run(t.Context())
		}
		test(p)
	})
}

// after lets time pass, and says whether the client can then refresh its token.
func (p *signedIn) after(pause time.Duration) bool {
	time.Sleep(pause)
	synctest.Wait()
	next := p.refresh(p.tokens.text("refresh_token"))
	if next.status == 200 {
		p.tokens = next
	}
	return next.status == 200
}

func TestWhatTheProviderSaysLaterCounts(t *testing.T) {
	for name, c := range map[string]struct {
		login  string
		change func(*issuertest.Issuer)
		stays  bool
		logged string
	}{
		"nothing changes":      {withLogin, func(*issuertest.Issuer) {}, true, ""},
		"removed":              {withLogin, func(i *issuertest.Issuer) { i.Refuses = "invalid_grant" }, false, "person_signed_out"},
		"out of the group":     {withLogin, func(i *issuertest.Issuer) { i.Person = i.Person.With(claims{"groups": []string{"alumni"}}) }, false, ""},
		"another subject":      {withLogin, func(i *issuertest.Issuer) { i.Person = i.Person.With(claims{"sub": "u2"}) }, false, "person_signed_out"},
		"the provider is down": {withLogin, func(i *issuertest.Issuer) { i.Refuses = "temporarily_unavailable" }, true, "could not be asked"},
		"our secret is wrong":  {withLogin, func(i *issuertest.Issuer) { i.Refuses = "invalid_client" }, true, "could not be asked"},
		"recheck is off":       {strings.Replace(withLogin, "lasts", "recheck: false, lasts", 1), func(i *issuertest.Issuer) { i.Refuses = "invalid_grant" }, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			withPerson(t, c.login, func(p *signedIn) {
				if !p.after(90 * time.Minute) {
					t.Fatal("asking again has signed the person out")
				}
				p.provider.Change(func() { c.change(p.provider) })
				if stays := p.after(25 * time.Minute); stays != c.stays {
					t.Errorf("the client can refresh: %v", stays)
				}
				if got := p.call("/mcp", p.tokens.text("access_token")); (got.status == 200) != c.stays {
					t.Errorf("its access token gets %d", got.status)
				}
				p.wantLogged(c.logged)
			})
		})
	}
}

func TestAProviderThatRefusesOfflineAccessIsAskedWithout(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	provider.Declares = claims{"scopes_supported": []string{"openid", "offline_access"}}
	a.setPolicy(staffEnter)
	var asked []string
	a.hosts["id.example"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if scope := r.URL.Query().Get("scope"); scope != "" {
			if asked, provider.Answer = append(asked, scope), nil; strings.Contains(scope, "offline_access") {
				provider.Answer = url.Values{"error": {"invalid_scope"}}
			}
		}
		provider.ServeHTTP(w, r)
	})
	a.stays(a.viaProvider(), 200, "Allow this app?")
	if len(asked) != 2 {
		t.Errorf("the scopes asked for were %q", asked)
	}
	a.wantLogged("sent no refresh token")
}

func TestABlockHoldsUnderANewAddressOrANewAccount(t *testing.T) {
	withPerson(t, withLogin, func(p *signedIn) {
		who, _, err := p.store.Identify(p.Context(), "", "ann@example.com")
		get(0, err)
		if ended := get(p.store.Block(p.Context(), who, time.Now())); ended != (store.Ended{Grants: 1}) || p.after(time.Second) {
			t.Errorf("the block ended %+v", ended)
		}
		ann := p.provider.Person
		for _, change := range []claims{{}, {"email": "new@example.com"}, {"sub": "u2", "email": "Ann@Example.com"}} {
			p.provider.Change(func() { p.provider.Person = ann.With(change) })
			p.stays(p.viaProvider(), 403, "has blocked this account")
		}
		get(0, p.store.Unblock(p.Context(), who))
		p.stays(p.viaProvider(), 200, "Allow this app?")
	})
}
