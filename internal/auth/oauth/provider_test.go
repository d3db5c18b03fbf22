package oauth

import (
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

const (
	providerURL = "https://id.example"
	withLogin   = `issuers: [{url: "https://id.example", login: {name: Acme, client_id: postern, client_secret: s, lasts: 36h}}]`
	staffEnter  = `{"login": {"people": [{"groups": ["staff"]}]}}`
)

type claims = issuertest.Claims

func (s *site) addIssuer(address string) *issuertest.Issuer {
	issuer := issuertest.New(address)
	issuer.Person = claims{"email": "ann@example.com", "groups": []string{"staff"}, "tenant": "t1"}
	s.hosts[get(url.Parse(address)).Host] = issuer
	return issuer
}

func (a *app) viaProvider() *forms.Page { return a.open().Submit("provider", providerURL) }

func TestNobodyEntersThroughAProviderUntilPolicySaysSo(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	a.addIssuer(providerURL)
	if login := a.stays(a.open(), 200, "Continue with Acme"); strings.Contains(login.HTML, `name="password"`) {
		t.Error("the page asks for a password that does not exist")
	}
	a.stays(a.viaProvider(), 403, "ann@example.com", "policy.settings.login.people")
	a.wantLogged("refused provider: login-people")
	a.wantLogged("kept a person out", "oidc:https://id.example#u1")

	a.setPolicy(staffEnter)
	for _, client := range []*app{a, a.newApp()} { // each is asked for anew
		consent := a.stays(client.viaProvider(), 200, "Allow this app?", "ann@example.com")
		tokens := client.redeem(client.returned(consent.Submit("decision", "allow")).Get("code")).ok()
		a.call("/mcp", tokens.text("access_token")).ok(`"ID":"oidc:https://id.example#u1"`, `"Email":"ann@example.com"`, `"Groups":["staff"]`,
			`"tenant":"t1"`, `"Scopes":["mcp:read","mcp:write"]`, client.id)
	}
}

func TestAPersonIsShutOutByPolicyByReloadAndByTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet+", "+withLogin).newApp()
		a.addIssuer(providerURL)
		a.setPolicy(staffEnter)
		tokens := a.redeem(a.returned(a.viaProvider().Submit("decision", "allow")).Get("code")).ok()
		access, refresh := tokens.text("access_token"), tokens.text("refresh_token")
		a.call("/mcp", access).ok()

		a.setPolicy(`{}`)
		a.call("/mcp", access).want(403, accessDenied)
		a.refresh(refresh).want(400, invalidGrant, "may not sign in")
		a.setPolicy(staffEnter)
		a.reload(passwordSet)
		a.call("/mcp", access).want(401, "invalid_token")
		a.refresh(refresh).want(400, invalidGrant)
		a.reload(withLogin) // her grant does not rest on the password
		a.call("/mcp", access).ok()

		time.Sleep(35*time.Hour + 30*time.Minute)
		tokens = a.refresh(refresh).ok(`"expires_in":1800`)
		time.Sleep(30 * time.Minute)
		a.call("/mcp", tokens.text("access_token")).want(401, "invalid_token")
		a.refresh(tokens.text("refresh_token")).want(400, invalidGrant)
	})
}

func TestAProvidersAnswerMustBelongToThisSignIn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, withLogin).newApp()
		provider := a.addIssuer(providerURL)
		a.setPolicy(staffEnter)
		ann := provider.Person
		for _, wrong := range []claims{
			{"nonce": "other"}, {"aud": "other"}, {"aud": []string{"postern", "other"}, "azp": "other"}, {"iss": "https://other.example"},
			{"exp": 1}, {"groups": claims{"staff": true}},
		} {
			provider.Person = ann.With(wrong)
			a.stays(a.viaProvider(), 503, "did not work")
		}
		provider.Person = ann
		provider.Answer = url.Values{"iss": {"https://other.example"}}
		a.stays(a.viaProvider(), 503, "did not work")
		provider.Answer = url.Values{"error": {"access_denied"}}
		a.stays(a.viaProvider(), 403, "Acme did not sign you in")
		provider.Answer = url.Values{"state": {"other"}}
		a.stays(a.viaProvider(), 400, "This sign-in is over")
		provider.Answer = nil

		a.stays(a.open().Submit("provider", "https://other.example"), 400, "not offered")
		browser := a.browser()
		neverLeft := browser.Open(a.authorizeURL()).URL.Query().Get("flow")
		a.stays(browser.Open(origin+callbackPath+"?code=x&state="+neverLeft), 400, "not offered")
		away := forms.New(a, origin).Open(a.authorizeURL()).Submit("provider", providerURL).Leaves
		a.stays(a.browser().Open(away.String()), 400, "another browser")
		a.stays(a.viaProvider(), 200, "Allow this app?")
	})
}

func TestWhatTheIDTokenLacksComesFromUserInfo(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com"]}]}}`)
	provider.Person, provider.UserInfo = nil, claims{"sub": "u1", "email": "bo@example.com", "email_verified": true}
	a.stays(a.viaProvider(), 200, "bo@example.com")
	provider.UserInfo["email_verified"] = false
	a.stays(a.viaProvider(), 403, "You signed in as u1")
	provider.UserInfo = claims{"sub": "u2", "email": "bo@example.com"}
	a.stays(a.viaProvider(), 503, "did not work")
}

func TestAnAddressCountsOnlyIfNothingDoubtsIt(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com"]}]}}`)
	for verified, status := range map[any]int{true: 200, "true": 200, "True": 200, false: 403, "false": 403, "False": 403, 0: 403, "": 403} {
		provider.Person = provider.Person.With(claims{"email_verified": verified})
		a.stays(a.viaProvider(), status)
	}
	provider.Person, provider.UserInfo = claims{"email_verified": true}, claims{"sub": "u1", "email": "bo@example.com", "email_verified": false}
	a.stays(a.viaProvider(), 403)
}

func TestAProviderThatIsDownLeavesThePasswordWorking(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet+", "+withLogin).newApp()
	a.returned(a.stays(a.viaProvider(), 503, "Acme did not work").Allow(password))
	a.wantLogged("provider failed", "no route")
}

// The tokens have the shapes that these providers document.
func TestSeveralIssuersTokensAreMappedToCallers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `issuers: [
  {url: "https://supabase.example/auth/v1", audience: authenticated, clients: [c1], add_scopes: ["mcp:write"]},
  {url: "https://keycloak.example/realms/r", audience: "`+origin+`/mcp", groups_claim: realm_access.roles},
  {url: "https://auth0.example/", audience: api, groups_claim: "https://example.com/roles"},
  {url: "https://entra.example/t/v2.0", audience: guid, subject_claim: oid, groups_claim: roles},
  {url: "https://okta.example/oauth2/default", audience: "api://default"}]`)
	for _, c := range []struct {
		url, metadata string
		claims        claims
		want          []string
	}{
		{"https://supabase.example/auth/v1", "/.well-known/oauth-authorization-server/auth/v1",
			claims{"aud": "authenticated", "client_id": "c1", "scope": "email", "email": "a@example.com", "user_metadata": claims{"admin": true}},
			[]string{`"Scopes":["email","mcp:write"]`, `"Email":"a@example.com"`, `"Client":{"ID":"c1"`}},
		{"https://keycloak.example/realms/r", "",
			claims{"aud": []string{"account", origin + "/mcp"}, "typ": "Bearer", "nonce": "n", "azp": "c2", "scope": "mcp:read", "realm_access": claims{"roles": []string{"ops"}}},
			[]string{`"Groups":["ops"]`, `"Client":{"ID":"c2"`}},
		{"https://auth0.example/", "",
			claims{"aud": []string{"api", "https://auth0.example/userinfo"}, "sub": "c3@clients", "azp": "c3", "https://example.com/roles": []string{"bots"}},
			[]string{`"ID":"oidc:https://auth0.example/#c3@clients"`, `"Groups":["bots"]`}},
		{"https://entra.example/t/v2.0", "",
			claims{"aud": "guid", "oid": "o1", "appid": "c4", "scp": "mcp:read mcp:write", "roles": []string{"Admin"}},
			[]string{`#o1"`, `"Scopes":["mcp:read","mcp:write"]`, `"Client":{"ID":"c4"`}},
		{"https://okta.example/oauth2/default", "/oauth2/default/.well-known/oauth-authorization-server",
			claims{"aud": "api://default", "cid": "c5", "scp": []string{"mcp:read"}, "groups": "Everyone", "email": "x@example.com", "email_verified": false},
			[]string{`"Scopes":["mcp:read"]`, `"Groups":["Everyone"]`, `"Client":{"ID":"c5"`, `"Email":""`}},
	} {
		issuer := s.addIssuer(c.url)
		issuer.Metadata = c.metadata
		if got := s.call("/mcp", issuer.Token(c.claims)).ok(append(c.want, `"Via":"oidc"`)...); strings.Contains(got.body, "user_metadata") {
			t.Errorf("what users write themselves reached policy: %s", got.body)
		}
	}
}

func TestOutsideTokensAreRefusedUnlessEverythingFits(t *testing.T) {
	t.Parallel()
	s := newSite(t, `issuers: [{url: "https://id.example", audience: "`+origin+`/mcp", clients: [c]},
  {url: "https://two.example", audience: app, clients: [app]}, {url: "https://people.example", login: {client_id: postern}}]`)
	one, two, people := s.addIssuer(providerURL), s.addIssuer("https://two.example"), s.addIssuer("https://people.example")
	good := claims{"aud": origin + "/mcp", "azp": "c", "scope": "mcp:read"}
	s.call("/mcp", one.Token(good)).ok()
	s.call("/mcp", two.Token(claims{"aud": "app", "azp": "app", "scope": "mcp:read"})).ok()
	s.call("/mcp/docs", one.Token(good.With(claims{"aud": origin + "/mcp/docs"}))).ok()

	for _, c := range []struct{ token, named string }{
		{unsigned(one.Token(good)), "not a JWT signed with"},
		{two.Token(good.With(claims{"iss": providerURL})), "no published key matches"},
		{two.Token(good), "aud does not include"},
		{one.Token(good.With(claims{"aud": "https://other.example/mcp"})), "aud does not include"},
		{one.Token(good.With(claims{"aud": origin + "/mcpx"})), "aud does not include"},
		{one.Token(good.With(claims{"aud": nil})), "aud does not include"},
		{one.Token(good.With(claims{"aud": origin + "/mcp/docs"})), "another endpoint"},
		{one.Token(good.With(claims{"nonce": "n", "scope": nil})), "ID token"},
		{two.Token(claims{"aud": "app", "azp": "app"}), "ID token"},
		{two.Token(claims{"aud": "app"}), "ID token"},
		{people.Token(claims{"aud": "postern"}), "not accepted here"},
		{one.Token(good.With(claims{"iss": providerURL + "/"})), "not accepted here"},
		{one.Token(good.With(claims{"exp": time.Now().Unix() - 1})), "expired"},
		{one.Token(claims{"aud": origin + "/mcp", "exp": nil}), "needs an exp"},
		{one.Token(good.With(claims{"nbf": time.Now().Unix() + 3600})), "not valid yet"},
		{one.Token(good.With(claims{"azp": "other"})), "not among this issuer's clients"},
		{one.Token(good.With(claims{"sub": ""})), "no sub claim"},
		{one.Token(good.With(claims{"groups": 7})), "groups_claim"},
		{"opaque", "Opaque and encrypted"},
	} {
		s.call("/mcp", c.token).want(401, "invalid_token", c.named)
	}
	s.call("/mcp", one.Token(good.With(claims{"is_anonymous": true}))).want(403, accessDenied, "Anonymous")
	token := one.Token(good)
	s.call("/mcp", token).ok()
	s.setPolicy(`{"login": {"token_holders": [{"groups": ["staff"]}]}}`)
	s.call("/mcp", token).want(403, accessDenied, "token_holders")
	s.call("/mcp", one.Token(good.With(claims{"groups": []string{"staff"}}))).ok()
}

func TestAnIssuersKeysAreFetchedSeldomAndWithdrawnOnesStopWorking(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const configured = `issuers: [{url: "https://id.example", audience: api}]`
		s := newSite(t, configured)
		issuer, good := issuertest.New(providerURL), claims{"aud": "api", "scope": "mcp:read", "exp": time.Now().Add(5 * time.Hour).Unix()}
		first := issuer.Token(good)
		s.call("/mcp", first).want(503, temporarilyUnavailable)
		s.hosts["id.example"] = issuer
		time.Sleep(30 * time.Second)
		s.call("/mcp", first).ok()

		issuer.Key = issuertest.NewKey()
		second := issuer.Token(good)
		s.reload(configured)
		for range 20 {
			s.call("/mcp", second).want(401, "invalid_token")
		}
		time.Sleep(30 * time.Second)
		if s.call("/mcp", second).ok(); issuer.KeyFetches() != 2 {
			t.Errorf("%d fetches", issuer.KeyFetches())
		}

		issuer.Key = issuertest.NewKey()
		time.Sleep(11 * time.Minute)
		s.call("/mcp", second).want(401, "invalid_token")

		delete(s.hosts, "id.example")
		time.Sleep(30 * time.Minute)
		s.call("/mcp", issuer.Token(good)).ok()
		time.Sleep(31 * time.Minute)
		s.call("/mcp", issuer.Token(good)).want(503, temporarilyUnavailable)
	})
}
