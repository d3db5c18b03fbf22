package credentials

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness/accounttest"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/upstream"
)

const ann, bob = "token:ann", "token:bob"

type object = accounttest.Object

// replica is one Postern in front of an app.
type replica struct {
	*Accounts
	t      *testing.T
	app    *accounttest.App
	dir    string
	client *http.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, keys PerCaller) *replica {
	app := accounttest.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/admin":
			w.WriteHeader(http.StatusUnauthorized)
		case "/files":
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="files"`)
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, r.Header.Get(accounttest.PersonHeader))
	}))
	return (&replica{t: t, app: app, dir: t.TempDir()}).another(app.URL, keys)
}

// another shares the store and nothing else.
func (r *replica) another(address string, keys PerCaller) *replica {
	s := must(store.Open(r.t.Context(), r.dir))
	r.t.Cleanup(func() { s.Close() })
	vault := must(OpenVault(r.t.Context(), s, new(mask.Watchlist), slog.New(slog.DiscardHandler)))
	p := must(New(Options{Name: "app", URL: address, Keys: Keys{PerCaller: &keys}, Vault: vault, LooksRandom: func(string) bool { return true }}))
	vault.Serve("https://postern.test", []upstream.Upstream{p.Guard(nil)})
	return &replica{vault.App("app"), r.t, r.app, r.dir, &http.Client{Transport: p.Transport(http.DefaultTransport)}}
}

func byOAuth() PerCaller { return PerCaller{OAuth: &CallerOAuth{}} }

func (r *replica) tryConnect(caller string, edit func(answer url.Values)) (asked url.Values, err error) {
	location, attempt, err := r.Begin(r.t.Context(), caller, false)
	if err != nil {
		return nil, err
	}
	request := must(url.Parse(location))
	answer := r.app.Allow(request, caller).Query()
	if edit != nil {
		edit(answer)
	}
	return request.Query(), r.Finish(r.t.Context(), caller, "", attempt, answer)
}

func (r *replica) connect(caller string) url.Values { return must(r.tryConnect(caller, nil)) }

// get returns the body, or the error with "sign in:" before one that a sign-in would mend.
func (r *replica) get(caller, path string) string {
	ctx := upstream.WithCall(r.t.Context(), &upstream.Call{Caller: caller})
	response, err := r.client.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, r.app.URL+path, nil)))
	switch {
	case upstream.NeedsSignIn(err):
		return "sign in: " + withoutURL(err).Error()
	case errors.Is(err, upstream.ErrNotSent):
		return withoutURL(err).Error()
	case err != nil:
		return err.Error()
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func (r *replica) wants(caller, path string, parts ...string) {
	r.t.Helper()
	got := r.get(caller, path)
	if !strings.HasPrefix(got, parts[0]) || !strings.Contains(got, parts[len(parts)-1]) {
		r.t.Errorf("%s got %q, not %q", caller, got, parts)
	}
}

// age moves a connection's times into the past.
func (r *replica) age(caller string, by time.Duration) {
	c := must(r.read(r.t.Context(), caller))
	for _, at := range []*time.Time{&c.Expires, &c.RenewAt, &c.Refused} {
		if !at.IsZero() {
			*at = at.Add(-by)
		}
	}
	must(r.vault.change(r.t.Context(), c, c.Trouble))
}

func (r *replica) changeTokens(change func(object) int) {
	r.app.Change(func(path string, answer object) int {
		if path != "/token" {
			return 0
		}
		return change(answer)
	})
}

func TestRacingCallsAndReplicasRefreshOnce(t *testing.T) {
	one := start(t, byOAuth())
	two := one.another(one.app.URL, byOAuth())
	one.connect(ann)
	two.connect(bob)
	for round, lapse := range []func(){func() { one.age(ann, 2*time.Hour) }, func() { one.app.Expire(ann, false) }} {
		lapse()
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() { one.wants(ann, "/", ann) })
			calls.Go(func() { two.wants(ann, "/", ann) })
			calls.Go(func() { two.wants(bob, "/", bob) })
		}
		calls.Wait()
		if got := len(one.app.Requests("/token")); got != 3+round {
			t.Fatalf("after round %d the issuer has had %d token requests", round, got)
		}
	}
	row := must(one.vault.store.Connection(t.Context(), ann, "app"))
	if len(one.app.Requests("/register")) != 1 || strings.Contains(row.Sealed, one.app.Tokens(ann)[0]) {
		t.Errorf("Postern registered %d times, and stored %s", len(one.app.Requests("/register")), row.Sealed)
	}
}

func TestAFailedRefreshNamesItsMendAndLosesNothing(t *testing.T) {
	for _, c := range []struct {
		status           int
		code, start, end string
	}{
		{http.StatusServiceUnavailable, "", "its issuer answered HTTP 503", "is kept"},
		{http.StatusTooManyRequests, "slow_down", "its issuer answered HTTP 429", "is kept"},
		{http.StatusUnauthorized, "invalid_client", "its issuer does not accept Postern's client", "client_secret"},
		{http.StatusBadRequest, "invalid_grant", "sign in:", "(invalid_grant)"},
		{http.StatusBadRequest, "invalid_request", "sign in:", "(invalid_request)"},   // Metabase
		{http.StatusOK, "invalid_refresh_token", "sign in:", "invalid_refresh_token"}, // Slack
	} {
		r := start(t, PerCaller{OAuth: &CallerOAuth{IssuerKeys: IssuerKeys{ClientID: "postern", ClientSecret: "s"}}})
		r.connect(ann)
		r.connect(bob)
		r.age(ann, 2*time.Hour)
		r.app.Refuse(c.status, c.code)
		r.wants(ann, "/", c.start, c.end)
		r.wants(bob, "/", bob)
		r.app.Refuse(0, "")
		r.age(ann, askAgainAfter)
		r.wants(ann, "/", ann)
		if status := must(r.Status(t.Context(), ann)); !status.Works() {
			t.Errorf("%v: the page would show %+v", c, status)
		}
	}
}

func TestTokensAreTakenAsIssuersReallyGiveThem(t *testing.T) {
	r := start(t, byOAuth())
	r.changeTokens(func(answer object) int { // as GitHub and Slack do
		answer["token_type"] = "user"
		delete(answer, "expires_in")
		return 0
	})
	r.connect(ann)
	r.age(ann, 1000*time.Hour)
	r.wants(ann, "/", ann)
	before := must(r.read(t.Context(), ann))

	r.changeTokens(func(answer object) int {
		delete(answer, "refresh_token")
		return 0
	})
	r.app.Expire(ann, false)
	r.wants(ann, "/", ann)
	if after := must(r.read(t.Context(), ann)); after.Refresh != before.Refresh || after.ID != before.ID || len(r.app.Requests("/token")) != 2 {
		t.Errorf("an answer without a refresh token made %+v of %+v", after, before)
	}

	r.connect(bob)
	r.wants(bob, "/", bob)
	r.age(bob, 2*time.Hour)
	r.wants(bob, "/", "sign in:", "has expired")
}

func TestOneRefusalLocksNobodyOutAndMoreScopesAreAskedOnce(t *testing.T) {
	r := start(t, byOAuth())
	if asked := r.connect(ann); asked.Get("scope") != "notes" || asked.Get("resource") != r.app.URL || asked.Get("redirect_uri") != "https://postern.test/oauth/callback/app" {
		t.Errorf("Postern asked for %v", asked)
	}
	r.wants(ann, "/admin", "sign in:", "HTTP 401")
	r.wants(ann, "/", ann)
	r.wants(ann, "/files", "sign in:", `the scope "files"`)
	r.wants(ann, "/", ann)
	if asked := r.connect(ann); asked.Get("scope") != "files notes" {
		t.Errorf("Postern then asked for %q", asked.Get("scope"))
	}
	r.wants(ann, "/files", ann) // the app's own 403
}

func TestAnIssuerThatCannotBeUsedIsNamedWithTheMend(t *testing.T) {
	const metadata = "/.well-known/oauth-authorization-server"
	for _, c := range []struct {
		path, key string
		value     any
		status    int
		want      string
	}{
		{metadata, "registration_endpoint", nil, 0, "with the redirect URI https://postern.test/oauth/callback/app"},
		{"/register", "client_id", nil, http.StatusForbidden, "403"},
		{metadata, "issuer", "https://other.test", 0, "another issuer"},
		{metadata, "code_challenge_methods_supported", []string{"plain"}, 0, "PKCE"},
		{metadata, "token_endpoint", "http://other.test/token", 0, "not an https://"},
		{metadata, "authorization_endpoint", "javascript:alert(1)", 0, "not an https://"},
		{metadata, "token_endpoint", nil, http.StatusNotFound, "no OAuth metadata"},
		{"/about", "resource", "https://bank.test", 0, "which its url is not part of"},
		{"/about", "authorization_servers", []string{"http://other.test"}, 0, "not an https://"},
		{"/token", "access_token", nil, 0, "has no token"},
	} {
		r := start(t, byOAuth())
		r.app.Change(func(path string, answer object) int {
			if path != c.path {
				return 0
			}
			answer[c.key] = c.value
			return c.status
		})
		if _, err := r.tryConnect(ann, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
		r.wants(ann, "/", "sign in:")
	}
}

func TestAnAnswerFromAnotherIssuerIsNotRedeemed(t *testing.T) {
	r := start(t, byOAuth())
	for _, edit := range []func(url.Values){func(v url.Values) { v.Del("iss") }, func(v url.Values) { v.Set("iss", r.app.URL+"/") }} {
		if _, err := r.tryConnect(ann, edit); err == nil || len(r.app.Requests("/token")) > 0 {
			t.Errorf("got %v, after %v", err, r.app.Requests("/token"))
		}
	}
	r.connect(ann)
}

func TestOnlyAnAppOnThisMachineMayNameThisMachine(t *testing.T) {
	remote := &issuer{app: must(url.Parse("http://git.internal:3000/api")), keys: &IssuerKeys{}}
	for address, want := range map[string]bool{
		"https://id.example.com": true, "http://git.internal:3000/token": true, "http://git.internal:22/": false, "http://other.internal/": false,
		"https://localhost/": false, "http://127.0.0.1:8780/": false, "file:///etc/passwd": false, "https://a:b@id.example.com": false, "": false,
		"https://localhost./": false, "https://id.LOCALHOST/": false, "https://0.0.0.0/": false, "https://[::]/": false, "https://[::ffff:0.0.0.0]/": false,
		"https://169.254.1.1/": false, "https://[fe80::1%25eth0]/": false, "https://10.0.0.7/": true,
	} {
		if remote.mayFetch(address) != want {
			t.Errorf("%q: got %v", address, !want)
		}
	}
}

func TestPosternRegistersAfreshOrDescribesItself(t *testing.T) {
	r := start(t, byOAuth())
	first := r.connect(ann).Get("client_id")
	if _, attempt, err := r.Begin(t.Context(), bob, true); err != nil || attempt.Client.ID == first || r.connect(bob).Get("client_id") != attempt.Client.ID {
		t.Errorf("a new registration gave %+v, %v", attempt, err)
	}
	r.app.Expire(ann, false)
	r.wants(ann, "/", ann)
	if requests := r.app.Requests("/token"); requests[len(requests)-1].Form.Get("client_id") != first {
		t.Errorf("the refresh was %v", requests[len(requests)-1])
	}

	r = start(t, byOAuth())
	r.app.Change(func(_ string, answer object) int {
		answer["registration_endpoint"], answer["client_id_metadata_document_supported"] = nil, true
		return 0
	})
	if id := r.connect(ann).Get("client_id"); id != "https://postern.test/oauth/client/app" {
		t.Errorf("the client is %s", id)
	}
}

func TestConfiguredEndpointsNeedNoMetadata(t *testing.T) {
	r := start(t, byOAuth())
	r = r.another(r.app.URL, PerCaller{OAuth: &CallerOAuth{
		IssuerKeys:   IssuerKeys{TokenURL: r.app.URL + "/token", ClientID: "postern", ClientSecret: "s", Resource: "off", Scopes: []string{"mail"}},
		AuthorizeURL: r.app.URL + "/authorize", Parameters: map[string]string{"access_type": "offline"},
	}})
	asked := r.connect(ann)
	r.app.Expire(ann, false)
	r.wants(ann, "/", ann)
	if refresh := r.app.Requests("/token")[1].Form; asked.Has("resource") || refresh.Has("resource") || refresh.Get("client_secret") != "s" ||
		asked.Get("access_type") != "offline" || asked.Get("scope") != "mail" || len(r.app.Requests("/.well-known/oauth-authorization-server")) > 0 {
		t.Errorf("Postern asked for %v, and then %v", asked, refresh)
	}
}

func TestAConfiguredSecretGoesWhereTheIssuerWantsIt(t *testing.T) {
	r := start(t, PerCaller{OAuth: &CallerOAuth{IssuerKeys: IssuerKeys{ClientID: "postern", ClientSecret: "s"}}})
	r.app.BasicOnly.Store(true)
	r.connect(ann)
	r.app.Expire(ann, false)
	r.wants(ann, "/", ann)
	if requests := r.app.Requests("/token"); len(requests) != 3 {
		t.Errorf("the issuer got %v", requests)
	}
}

func TestTokensAndSecretsDoNotFollowAnAppElsewhere(t *testing.T) {
	keys := PerCaller{OAuth: &CallerOAuth{IssuerKeys: IssuerKeys{ClientID: "postern", ClientSecret: "s"}}}
	r := start(t, keys)
	r.connect(ann)
	other := start(t, keys).app
	moved := r.another(other.URL, keys)
	moved.app = other
	moved.wants(ann, "/", "sign in:", "has changed")
	if _, err := moved.tryConnect(ann, nil); err == nil || !strings.Contains(err.Error(), "set issuer") || len(other.Requests("/token")) > 0 {
		t.Errorf("got %v", err)
	}
	r.wants(ann, "/", ann)

	if err := r.vault.End(t.Context(), ann, "app", "ended"); err != nil || len(r.app.Tokens(ann)) > 0 {
		t.Errorf("ending gave %v, and left %d tokens", err, len(r.app.Tokens(ann)))
	}
	r.wants(ann, "/", "sign in:")
}

func TestAPastedTokenIsTidiedOrRefused(t *testing.T) {
	r := start(t, PerCaller{Token: &PastedToken{Header: "Authorization", Scheme: "Bearer"}})
	token := r.app.Token(ann)
	for _, wrong := range []string{" ", token + " and more", token + "\nX: y", "“" + token + "”", strings.Repeat(token, 300)} {
		if err := r.Paste(t.Context(), ann, "", wrong); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%.60q: got %v", wrong, err)
		}
	}
	for _, right := range []string{token, " bearer " + token + "\r\n"} {
		if err := r.Paste(t.Context(), ann, "", right); err != nil {
			t.Fatal(err)
		}
		r.wants(ann, "/", ann)
	}
	if got := (&PastedToken{Header: "Authorization", Scheme: "Basic"}).credential("ann:pw").header.Get("Authorization"); got != "Basic YW5uOnB3" {
		t.Errorf("got %s", got)
	}
}

func TestAnOutsideTokenIsExchangedOnlyAtItsOwnIssuer(t *testing.T) {
	for grant, field := range map[string]string{tokenExchange: "subject_token", onBehalfOf: "assertion"} {
		r := start(t, byOAuth())
		keys := PerCaller{Exchange: &Exchange{IssuerKeys: IssuerKeys{Issuer: r.app.URL, ClientID: "postern", ClientSecret: "s", Scopes: []string{"api://app/.default"}}, Grant: grant}}
		r = r.another(r.app.URL, keys)
		brought := issuertest.New(r.app.URL).Token(nil)
		holder := brought[strings.LastIndex(brought, ".")+1:]
		r.vault.Brought("oidc:ann", brought)
		r.vault.Brought("oidc:bob", issuertest.New("https://other.test").Token(nil))
		r.wants("oidc:bob", "/", "sign in:")
		r.wants("oidc:ann", "/", holder)
		r.wants("oidc:ann", "/", holder)
		if requests := r.app.Requests("/token"); len(requests) != 1 || requests[0].Form.Get(field) != brought || requests[0].Form.Get("scope") == "" || requests[0].Form.Has("resource") {
			t.Fatalf("the issuer got %v", requests)
		}
		// A held call is released on a replica that has never seen the caller.
		r.age("oidc:ann", 2*time.Hour)
		r.another(r.app.URL, keys).wants("oidc:ann", "/", holder)

		r.vault.Brought("oidc:cat", brought)
		r.app.Refuse(http.StatusForbidden, "access_denied")
		r.wants("oidc:cat", "/", "its issuer would not exchange", "audience")
	}
}
