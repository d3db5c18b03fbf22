package oauth

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
	"github.com/postern-mcp/postern/internal/store"
)

// claimsOf verifies an access token as anyone can, by the published keys.
func (s *site) claimsOf(token string) (claims issuertest.Claims) {
	s.Helper()
	var set jose.JSONWebKeySet
	published := s.get(jwksPath).ok().body
	get(0, json.Unmarshal([]byte(published), &set))
	if err := get(jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})).Claims(set, &claims); err != nil || strings.Contains(published, `"d"`) {
		s.Fatalf("%v: %s", err, published)
	}
	return claims
}

func TestAnAccessTokenIsAJWTThatLastsAnHourAndIsNoGuessAfterwards(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		tokens := a.redeem(a.code()).ok(`"token_type":"Bearer"`, `"expires_in":3600`)
		access := tokens.text("access_token")
		if c := a.claimsOf(access); c["iss"] != origin || c["aud"] != origin+"/mcp" || c["sub"] != "password" || c["client_id"] != a.id ||
			tokens.header.Get("Cache-Control") != "no-store" {
			t.Errorf("%v %v", c, tokens.header)
		}
		time.Sleep(time.Hour - time.Second)
		a.call("/mcp", access).ok()
		if grants := get(a.store.Grants(t.Context(), time.Now(), 10)); len(grants) != 1 || !grants[0].Used.Equal(time.Now()) {
			t.Errorf("the last use is not recorded: %+v", grants)
		}
		time.Sleep(time.Second)
		for range 5 {
			a.call("/mcp", access).want(401, "invalid_token", "expired")
		}
		a.call("/mcp", password).ok()
	})
}

func unsigned(token string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","typ":"at+jwt"}`)) + "." + strings.Split(token, ".")[1] + "."
}

func TestOnlyOurOwnSignatureMakesAnAccessToken(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	access, refresh := a.signIn("scope", "mcp:read")
	claims, ours := a.claimsOf(access), issuertest.Key{JSONWebKey: get(a.keys(t.Context())).Keys[0]}
	other := issuertest.NewKey()
	other.KeyID = ours.KeyID
	shared := issuertest.Key{JSONWebKey: jose.JSONWebKey{Key: []byte(ours.Set()), KeyID: ours.KeyID, Algorithm: "HS256"}}
	for _, token := range []string{unsigned(access), other.Sign(accessType, claims), shared.Sign(accessType, claims), ours.Sign("JWT", claims), refresh} {
		a.call("/mcp", token).want(401, "invalid_token")
	}
	a.call("/mcp", ours.Sign(accessType, claims.With(issuertest.Claims{"scope": "mcp:write"}))).ok(`"Scopes":["mcp:read"]`)
}

func TestACodeNeedsItsClientVerifierAndRedirectURIInTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		code, late := a.code(), a.code()
		a.redeem(code, "client_id", a.newApp().id).want(400, invalidGrant)
		a.redeem(code, "code_verifier", pkce+"x").want(400, invalidGrant, "does not match")
		a.redeem(code, "code_verifier", "").want(400, invalidGrant, "code_verifier")
		a.redeem(code, "redirect_uri", "http://127.0.0.1:1/callback").want(400, invalidGrant, "redirect_uri")
		a.redeem("").want(400, invalidRequest)
		a.redeem(code+"x").want(400, invalidGrant)
		a.redeem(code, "redirect_uri", "").ok()
		time.Sleep(codeLasts)
		a.redeem(late).want(400, invalidGrant)
		a.wantLogged("refused token: wrong-verifier")
	})
}

func TestAReplayedCodeEndsItsGrant(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	code := a.code()
	tokens := a.redeem(code).ok()
	a.redeem(code, "code_verifier", pkce+"x").want(400, invalidGrant) // someone who only saw the code
	a.call("/mcp", tokens.text("access_token")).ok()
	a.redeem(code).want(400, invalidGrant, "used before")
	a.call("/mcp", tokens.text("access_token")).want(401, "invalid_token")
	a.refresh(tokens.text("refresh_token")).want(400, invalidGrant)
	a.wantLogged("grant_ended", "code-replayed", a.id)
}

func race(n int, do func() answer) []answer {
	answers := make([]answer, n)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() { answers[i] = do() })
	}
	all.Wait()
	return answers
}

func TestRacingRequestsSpendACodeOrAGracelessTokenOnce(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet+", refresh_grace: 0s").newApp()
	code := a.code()
	_, refresh := a.signIn()
	for _, do := range []func() answer{func() answer { return a.redeem(code) }, func() answer { return a.refresh(refresh) }} {
		statuses := map[int]int{}
		for _, got := range race(10, do) {
			statuses[got.status]++
		}
		if statuses[200] != 1 || statuses[400] != 9 {
			t.Errorf("statuses: %v", statuses)
		}
	}
}

func TestRacingRefreshesAllWorkAndALateOneEndsTheGrant(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet+", refresh_grace: 10m").newApp()
		_, first := a.signIn()
		answers := race(5, func() answer { return a.refresh(first) })
		time.Sleep(10*time.Minute - time.Second)
		answers = append(answers, a.refresh(first))
		time.Sleep(time.Second)
		for i, got := range answers {
			a.call("/mcp", got.ok().text("access_token")).ok()
			answers[i] = a.refresh(got.text("refresh_token")).ok()
		}
		a.refresh(first).want(400, invalidGrant, "refresh_grace")
		for _, got := range answers {
			a.call("/mcp", got.text("access_token")).want(401, "invalid_token")
			a.refresh(got.text("refresh_token")).want(400, invalidGrant)
		}
		a.wantLogged("grant_ended", "refresh-token-reused")
	})
}

func TestARefreshTokenThatCannotBeUsedIsAnInvalidGrant(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		access, refresh := a.signIn()
		_, idle := a.signIn()
		for _, unknown := range []string{"x", refreshPrefix, refresh[:len(refresh)-2], refresh + "\n", access} {
			a.refresh(unknown).want(400, invalidGrant)
		}
		a.refresh(refresh, "client_id", a.newApp().id).want(400, invalidGrant)
		time.Sleep(refreshLasts - time.Second)
		next := a.refresh(refresh).ok().text("refresh_token")
		time.Sleep(time.Second)
		a.refresh(idle).want(400, invalidGrant)
		a.refresh(next).ok()
		a.wantLogged("refused refresh: bad-refresh-token")
	})
}

func TestARefreshWithoutResourceKeepsTheAudienceAndMayNarrowTheScope(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	_, refresh := a.signIn("resource", origin+"/mcp/docs")
	narrow := a.refresh(refresh, "scope", "mcp:read").ok()
	if aud := a.claimsOf(narrow.text("access_token"))["aud"]; aud != origin+"/mcp/docs" {
		t.Errorf("aud: %v", aud)
	}
	a.call("/mcp/docs", narrow.text("access_token")).ok(`"Scopes":["mcp:read"]`)
	a.refresh(narrow.text("refresh_token")).ok(`"scope":"mcp:read mcp:write"`)
}

func TestASecretMayComeByBasicAloneOrInTheBody(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	secret := s.create(NewClient{Name: "ops@example", RedirectURIs: []string{callback}})
	a := &app{s, "ops@example", callback}
	s.post(tokenPath, a.codeForm(a.code(), "client_id", ""), basic("ops%40example", secret)...).ok()
	s.post(tokenPath, a.codeForm(a.code()), basic(a.id, secret)...).ok()
	a.redeem(a.code(), "client_secret", secret).ok()

	code := a.code()
	if got := a.redeem(code).want(401, invalidClient, "has a secret"); !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic") {
		t.Errorf("%v", got.header)
	}
	s.post(tokenPath, a.codeForm(code, "client_id", "other"), basic(a.id, secret)...).want(400, invalidRequest)
	s.post(tokenPath+"?client_secret="+secret, a.codeForm(code)).want(401, invalidClient)
	s.post(tokenPath, params("grant_type", grantCredentials), basic(a.id, secret)...).want(400, unauthorizedClient)

	public := s.newApp()
	s.post(tokenPath, public.codeForm(public.code(), "client_id", ""), basic(public.id, "")...).ok()
}

func TestMalformedTokenRequestsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	a.do(http.MethodPost, tokenPath, `{}`, "Content-Type", "application/json").want(400, invalidRequest, "x-www-form-urlencoded")
	a.post(tokenPath, "a=%zz").want(400, invalidRequest, "URL-encoded")
	a.post(tokenPath, "client_id=%ff").want(400, invalidRequest, "UTF-8")
	a.post(tokenPath, "code=1&code=2").want(400, invalidRequest, "twice")
	a.post(tokenPath, "").want(401, invalidClient, "client_id")
	a.post(tokenPath, "", basic("\xff\x00", "x")...).want(401, invalidClient)
	a.post(tokenPath, strings.Repeat("a", maxBodyBytes+1)).want(413, invalidRequest)
	a.refresh("x", "grant_type", "").want(400, invalidRequest, "grant_type")
	a.refresh("x", "grant_type", "password").want(400, unsupportedGrantType)
	a.refresh("").want(400, invalidRequest, "refresh_token")
	a.get(tokenPath).want(405, invalidRequest)
}

func TestAgentsGetTokensWithinTheirRights(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "")
		reader := s.create(NewClient{Name: "reader", Rights: store.Rights{Scopes: []string{"mcp:read"}, Groups: []string{"bots"}, Attributes: []byte(`{"n":1}`)}})
		key := issuertest.NewKey()
		s.create(NewClient{Name: "writer", JWKS: []byte(key.Set())})
		ask := func(more ...string) answer {
			return s.post(tokenPath, params(append([]string{"grant_type", grantCredentials, "client_id", "reader"}, more...)...))
		}
		got := ask("client_secret", reader, "scope", "mcp:write", "resource", origin+"/mcp/docs").ok(`"scope":"mcp:read"`)
		s.call("/mcp/docs", got.text("access_token")).ok(`"ID":"client:reader"`, `"Via":"client_credentials"`, `"Groups":["bots"]`, `{"n":1}`)
		if got.fields["refresh_token"] != nil {
			t.Error("an agent got a refresh token")
		}
		ask("client_secret", reader, "resource", "https://other.example").want(400, invalidTarget)
		once := assertion(key, "writer", nil)
		ask(once...).ok(`"scope":"mcp:read mcp:write"`)
		ask(once...).want(401, invalidClient)
		ask(assertion(key, "reader", nil)...).want(401, invalidClient, "no keys")

		for range 3 {
			ask("client_secret", "guess").want(401, invalidClient, "secret is wrong")
		}
		ask("client_secret", reader).want(429, temporarilyUnavailable)
		s.wantLogged("token_issued", "client:reader")
	})
}

func TestClientsThatCouldNotWorkAreNotCreated(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.create(NewClient{Name: "taken"})
	private := string(get(issuertest.NewKey().MarshalJSON()))
	for named, c := range map[string]NewClient{
		"already":          {Name: "taken"},
		"up to 64":         {Name: "_x"},
		"let anyone in":    {Name: "a", Public: true},
		"not allowed":      {Name: "a", RedirectURIs: []string{"javascript:x"}},
		"no scope":         {Name: "a", Rights: store.Rights{Scopes: []string{"admin"}}},
		"are for agents":   {Name: "a", RedirectURIs: []string{callback}, Rights: store.Rights{Groups: []string{"g"}}},
		"public keys only": {Name: "a", JWKS: []byte(`{"keys":[` + private + `]}`)},
	} {
		_, err := CreateClient(t.Context(), s.store, c)
		s.wantText(fmt.Sprint(err), named)
	}
}

func TestRevokingEitherTokenEndsTheGrantAtOnce(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	kept, _ := a.signIn()
	for which := range 2 {
		access, refresh := a.signIn()
		token := []string{access, refresh}[which]
		a.post(revokePath, params("token", token, "client_id", a.newApp().id)).ok()
		a.call("/mcp", access).ok()
		for range 2 {
			a.post(revokePath, params("token", token, "client_id", a.id)).ok()
		}
		a.call("/mcp", access).want(401, "invalid_token", "revoked")
		a.refresh(refresh).want(400, invalidGrant)
	}
	a.post(revokePath, params("token", "nonsense", "client_id", a.id)).ok()
	a.post(revokePath, params("client_id", a.id)).want(400, invalidRequest)
	a.post(revokePath, params("token", kept)).want(401, invalidClient)
	a.call("/mcp", kept).ok()
}

func TestWhatACommandRevokesIsNoticedWithinTwoSeconds(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(*app){
		"client":   func(a *app) { get(a.store.RevokeClient(a.Context(), a.id)) },
		"password": func(a *app) { get(auth.GeneratePassword(a.Context(), a.store)) },
		"grant": func(a *app) {
			get(0, a.store.EndGrant(a.Context(), get(a.store.Grants(a.Context(), time.Now(), 1))[0].ID, "revoked", ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := newSite(t, passwordSet).newApp()
				agent := a.post(tokenPath, params("grant_type", grantCredentials), basic("agent", a.create(NewClient{Name: "agent"}))...).text("access_token")
				time.Sleep(time.Second)
				access, refresh := a.signIn()
				a.call("/mcp", access).ok()
				revoke(a)
				time.Sleep(time.Second)
				a.call("/mcp", access).want(401, "invalid_token")
				a.call("/mcp", agent).ok()
				if got := a.refresh(refresh); got.status == 200 {
					t.Error("it can still refresh")
				}
			})
		})
	}
}

func TestOnlyAnotherPasswordEndsGrantsAndSignInsUnderWay(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	access, _ := a.signIn()
	code, consent := a.code(), a.open().Submit("password", password)
	a.reload(passwordSet)
	a.call("/mcp", access).ok()
	a.reload("password: another-long-password")
	a.call("/mcp", access).want(401, "invalid_token")
	a.redeem(code).want(400, invalidGrant)
	a.stays(consent.Submit("decision", "allow"), 400)
}

func TestKeysRotateWithoutSigningAnyoneOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		old, refresh := a.signIn()
		rotate := func(revoke bool, published int) {
			t.Helper()
			id := get(RotateKey(t.Context(), a.store, revoke))
			time.Sleep(time.Second)
			if body := a.get(jwksPath).ok(id).body; strings.Count(body, "kid") != published {
				t.Fatalf("want %d keys: %s", published, body)
			}
		}
		rotate(false, 2)
		a.call("/mcp", old).ok()
		newer := a.refresh(refresh).ok().text("access_token")
		a.call("/mcp", newer).ok()
		rotate(true, 1)
		a.call("/mcp", old).want(401, "invalid_token")
		a.call("/mcp", newer).want(401, "invalid_token")
		a.call("/mcp", a.refresh(refresh).ok().text("access_token")).ok()
		rotate(false, 2)
		time.Sleep(2 * time.Hour)
		rotate(false, 2)
	})
}

func TestNoSecretIsStoredOrLogged(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	secret := s.create(NewClient{Name: "app", RedirectURIs: []string{callback}})
	a := &app{s, "app", callback}
	code := a.code()
	tokens := a.redeem(code, "client_secret", secret).ok()
	s.call("/mcp", tokens.text("access_token")).ok()
	s.wantLogged("token_issued")
	kept := strings.Join(s.log, "\n")
	for _, file := range get(filepath.Glob(filepath.Join(s.dir, "data", "*"))) {
		kept += string(get(os.ReadFile(file)))
	}
	s.wantText(kept, auth.HashSecret(secret), auth.HashSecret(tokens.text("refresh_token")))
	for _, secret := range []string{password, secret, code, tokens.text("access_token"), tokens.text("refresh_token")} {
		if strings.Contains(kept, secret) {
			t.Errorf("%.6s… is kept", secret)
		}
	}
}

func TestAFailedStoreRefusesWithoutBlamingTheClient(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	access, refresh := a.signIn()
	a.store.Close()
	a.guard.Recheck()
	a.call("/mcp", access).want(503, temporarilyUnavailable)
	a.refresh(refresh).want(503, temporarilyUnavailable)
	a.stays(a.open(), 503, "in its log")
	a.wantText(strings.Join(a.log, "\n"), "database is closed")
}

// BenchmarkAdmit takes each of the credentials in turn.
func BenchmarkAdmit(b *testing.B) {
	s := newSite(b, passwordSet)
	s.setPolicy(`{"login": {"token": {"max": 100000}}}`)
	credentials := basic("agent", s.create(NewClient{Name: "agent"}))
	jwts := make([]string, 10_000)
	for i := range jwts {
		jwts[i] = s.post(tokenPath, params("grant_type", grantCredentials), credentials...).ok().text("access_token")
	}
	named := get(auth.CreateToken(b.Context(), s.store, "ci", store.Rights{}, 0))
	for _, c := range []struct {
		name   string
		tokens []string
	}{{"password", []string{password}}, {"token", []string{named}}, {"jwt", jwts[:1]}, {"10000 jwts", jwts}} {
		b.Run(c.name, func(b *testing.B) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
			headers := make([][]string, len(c.tokens))
			admit := func(i int) {
				r.Header["Authorization"] = headers[i%len(headers)]
				if _, ok := s.guard.Admit(w, r); !ok {
					b.Fatal(w.Body)
				}
			}
			for i, token := range c.tokens {
				headers[i] = []string{"Bearer " + token}
				admit(i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				admit(i)
			}
		})
	}
}
