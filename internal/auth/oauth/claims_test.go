package oauth

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestGoogleVouchesOnlyForAddressesThatItManages(t *testing.T) {
	t.Parallel()
	const google = "https://accounts.google.com"
	a := newSite(t, `issuers: [{url: "`+google+`", login: {client_id: postern}}]`).newApp()
	provider := a.addIssuer(google)
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com", "bo@gmail.com"]}, {"subjects": ["guest"]}]}}`)
	for _, c := range []struct {
		person claims
		status int
		text   string
	}{
		{claims{"email": "Ann@Example.com", "hd": "example.com"}, 200, "ann@example.com"},
		{claims{"email": "bo@gmail.com"}, 200, "bo@gmail.com"},
		{claims{"email": "ann@example.com"}, 403, "private Google account"},
		{claims{"email": "ann@example.com", "hd": "other.example"}, 403, "private Google account"},
	} {
		provider.Person = c.person.With(claims{"email_verified": true})
		a.stays(a.open().Submit("provider", google), c.status, c.text)
	}
	provider.Person = claims{"sub": "guest", "email": "ann@example.com", "email_verified": true}
	code := a.returned(a.open().Submit("provider", google).Submit("decision", "allow")).Get("code")
	a.call("/mcp", a.redeem(code).ok().text("access_token")).ok(`"Email":""`)
}

func TestSilenceFromAProviderThatVerifiesAddressesIsANo(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	provider.Declares = claims{"claims_supported": []string{"email", "email_verified"}}
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com"]}]}}`)
	provider.UserInfo = claims{"sub": "u1", "email": "ann@example.com"}
	a.stays(a.viaProvider(), 403, "has not verified")
	provider.UserInfo["email_verified"] = true
	a.stays(a.viaProvider(), 200, "Allow this app?")
}

func TestARefusalSaysWhatTheProviderLeftOut(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com"]}, {"groups": ["staff"]}]}}`)
	for text, person := range map[string]claims{
		"here. The provider sent no groups":                     {"email": "bo@other.example"},
		"here. The provider has not verified its email address": {"email": "bo@example.com", "xms_edov": false, "groups": []string{"x"}},
		"here. The provider sent no verified email address":     {"groups": []string{"x"}},
		"here. An administrator":                                {"email": "bo@other.example", "groups": []string{"x"}},
	} {
		provider.Person = person
		a.stays(a.viaProvider(), 403, text)
	}
}

func TestUserInfoThatIsClosedToUsIsPassedOverButAnOutageIsNot(t *testing.T) {
	t.Parallel()
	a := newSite(t, withLogin).newApp()
	provider := a.addIssuer(providerURL)
	provider.Person, provider.UserInfo = claims{"email": "ann@example.com"}, claims{}
	a.setPolicy(`{"login": {"people": [{"emails": ["*@example.com"]}, {"groups": ["staff"]}]}}`)
	answer := func(status int, body string) {
		a.hosts["id.example"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/userinfo" {
				provider.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	for status, want := range map[int]int{401: 200, 403: 200, 429: 503, 500: 503} {
		answer(status, "")
		a.stays(a.viaProvider(), want)
	}
	provider.Person = nil
	answer(200, provider.Token(claims{"groups": []string{"staff"}}))
	a.stays(a.viaProvider(), 200, "Allow this app?")
	answer(200, unsigned(provider.Token(claims{"groups": []string{"staff"}})))
	a.stays(a.viaProvider(), 503)
}

func TestAccessTokensThatResembleIDTokens(t *testing.T) {
	t.Parallel()
	const listed = `audience: app, clients: [app], add_scopes: ["mcp:write"]`
	s := newSite(t, `issuers: [{url: "https://id.example", `+listed+`}, {url: "https://dex.example", accept_id_tokens: true, `+listed+`},
  {url: "https://api.example", audience: "`+origin+`/mcp"}]`)
	strict, dex, api := s.addIssuer(providerURL), s.addIssuer("https://dex.example"), s.addIssuer("https://api.example")
	authentik := claims{"aud": "app", "nonce": "n", "acr": "goauthentik.io/providers/oauth2/default"}
	for _, token := range []string{
		strict.Token(authentik.With(claims{"azp": "app", "uid": "x"})),
		strict.Token(claims{"aud": "app", "nonce": "n", "azp": "app", "scope": "openid"}),
		api.Token(claims{"aud": origin + "/mcp", "at_hash": "h", "scope": "mcp:read"}),
		dex.Token(claims{"aud": "app", "at_hash": "h", "nonce": "n"}),
	} {
		s.call("/mcp", token).ok()
	}
	for _, id := range []claims{
		authentik, authentik.With(claims{"uid": "x"}),
		{"at_hash": "h"}, // from Dex, this may be either
		{"nonce": "n", "azp": "app"}, {"nonce": "n", "azp": "app", "uid": "ann"},
		{"nonce": "n", "appid": "app", "scp": "openid allatclaims"},
		{"c_hash": "h", "azp": "app", "scope": "openid"},
		{"token_use": "id", "azp": "app", "scope": "openid"},
	} {
		s.call("/mcp", strict.Token(id.With(claims{"aud": "app"}))).want(401, "invalid_token", "ID token", "accept_id_tokens")
	}
	s.call("/mcp", dex.Token(claims{"aud": "other", "at_hash": "h"})).want(401, "invalid_token", "aud does not include")
	s.call("/mcp", dex.Token(claims{"aud": []string{"app", "other"}, "azp": "other", "at_hash": "h"})).want(401, "invalid_token", "not among")
	s.call("/mcp", dex.Token(claims{"aud": "app", "events": claims{"http://schemas.openid.net/event/backchannel-logout": claims{}}})).
		want(401, "invalid_token", "logout token")
}

func TestCognitosTokensNeedAListedClientInPlaceOfAnAudience(t *testing.T) {
	t.Parallel()
	s := newSite(t, `issuers: [{url: "https://id.example", audience: "`+origin+`/mcp", clients: [app], groups_claim: "cognito:groups", scopes: ["postern/mcp:read"]},
  {url: "https://open.example", audience: api}]`)
	pool, open := s.addIssuer(providerURL), s.addIssuer("https://open.example")
	good := claims{"token_use": "access", "client_id": "app", "scope": "postern/mcp:read other/mcp:write", "cognito:groups": []string{"ops"}}
	s.call("/mcp", pool.Token(good)).ok(`"Scopes":["mcp:read","other/mcp:write","postern/mcp:read"]`, `"Groups":["ops"]`)
	s.call("/mcp", pool.Token(good.With(claims{"scope": origin + "/mcp/mcp:write"}))).ok(`"mcp:write"`)
	for _, token := range []string{
		pool.Token(good.With(claims{"client_id": "other"})), pool.Token(good.With(claims{"aud": "https://other.example"})),
		pool.Token(good.With(claims{"token_use": nil})), pool.Token(good.With(claims{"token_use": "id"})), open.Token(good),
	} {
		s.call("/mcp", token).want(401, "invalid_token")
	}
}

func TestTheEntraRecipe(t *testing.T) {
	t.Parallel()
	const tenant = "https://login.microsoftonline.com/t/v2.0"
	s := newSite(t, `issuers: [{url: "`+tenant+`", audience: guid, subject_claim: oid, email_claim: upn, scopes_claim: roles,
  scopes: ["`+origin+`/mcp/mcp:write", offline_access]}]`)
	entra := s.addIssuer(tenant)
	s.get("/.well-known/oauth-protected-resource/mcp").ok(`"resource":"`+origin+`/mcp"`, `["`+origin+`/mcp/mcp:write","offline_access"]`, `["`+tenant+`"]`)
	s.wantText(s.do(http.MethodPost, "/mcp", "").header.Get("WWW-Authenticate"), `scope="`+origin+`/mcp/mcp:write offline_access"`)
	person := claims{"aud": "guid", "oid": "o1", "azp": "client", "scp": "mcp:write", "upn": "Ann@Example.com"}
	s.call("/mcp", entra.Token(person)).ok(`"Scopes":["mcp:write"]`, `"Email":"ann@example.com"`)
	s.call("/mcp", entra.Token(claims{"aud": "guid", "oid": "o2", "azp": "daemon", "roles": []string{"mcp:read"}})).ok(`"Scopes":["mcp:read"]`)
	s.call("/mcp", entra.Token(claims{"aud": "guid", "oid": "o1", "roles": []string{"mcp:read"}})).want(401, "invalid_token", "ID token")
	s.call("/mcp", entra.Token(person.With(claims{"iss": "https://sts.windows.net/t/"}))).want(401, "invalid_token", "requestedAccessTokenVersion")
}

func TestClaimsInOtherShapes(t *testing.T) {
	t.Parallel()
	s := newSite(t, `issuers: [{url: "https://id.example", audience: api}]`)
	issuer := s.addIssuer(providerURL)
	for want, changes := range map[string]claims{
		`"Groups":["admin","ops"]`:           {"groups": claims{"ops": claims{"1": "acme.example"}, "admin": claims{"1": "acme.example"}}},
		`"Groups":["Staff","e9e3","ops"]`:    {"groups": []claims{{"value": "e9e3", "display": "Staff"}, {"id": 4, "name": "ops"}}},
		`"Groups":["12","ops"]`:              {"groups": []any{12, "ops"}},
		`"Groups":["a","b c"]`:               {"groups": `["a", "b c"]`},
		`"Groups":["CN=Domain Users,DC=x"]`:  {"groups": "CN=Domain Users,DC=x"},
		`"Subject":"9007199254740993"`:       {"sub": 9007199254740993},
		`"Email":"ann@example.com"`:          {"email": []string{"ANN@example.com", "b@example.com"}, "email_verified": 1},
		"\"Email\":\"\u212aim@example.com\"": {"email": "\u212aIM@example.com"},
		`"Scopes":["mcp:read","mcp:write"]`:  {"scope": "mcp:read,mcp:write"},
		`"Via":"oidc"`:                       {"exp": fmt.Sprint(time.Now().Unix() + 3600), "nbf": 1.5},
	} {
		s.call("/mcp", issuer.Token(claims{"aud": "api", "scope": "mcp:read"}.With(changes))).ok(want)
	}
	for _, groups := range []any{claims{"roles": []string{"ops"}}, []any{"ops", true}, []claims{{"title": "ops"}}} {
		s.call("/mcp", issuer.Token(claims{"aud": "api", "scope": "mcp:read", "groups": groups})).want(401, "invalid_token", "groups_claim")
	}
}
