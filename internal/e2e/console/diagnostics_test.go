package console_test

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

// tap keeps the requests that reach some servers.
type tap struct {
	mu       sync.Mutex
	requests [][2]string // the URL, and all that was sent
}

func (p *tap) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := httputil.DumpRequest(r, true)
		_, basic, _ := r.BasicAuth()
		p.mu.Lock()
		p.requests = append(p.requests, [2]string{"http://" + r.Host + r.URL.Path, string(sent) + basic})
		p.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

// carrying lists the URLs of the requests that had the text.
func (p *tap) carrying(text string) (urls []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, request := range p.requests {
		if strings.Contains(request[1], text) {
			urls = append(urls, request[0])
		}
	}
	return urls
}

// machineIssuer gives an RS256 token to the client "machine", and echoes any other's secret.
func machineIssuer(t *testing.T, seen *tap) *issuertest.Issuer {
	issuer := issuertest.New("")
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	issuer.Key = issuertest.Key{JSONWebKey: jose.JSONWebKey{Key: key, KeyID: "rsa", Algorithm: "RS256", Use: "sig"}}
	issuer.URL = harness.Serve(t, seen.before(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		switch {
		case r.URL.Path != "/token":
			issuer.ServeHTTP(w, r)
		case r.FormValue("client_id") == "machine":
			audience := cmp.Or(r.FormValue("audience"), r.FormValue("resource"))
			fmt.Fprintf(w, `{"access_token":%q}`, issuer.Token(issuertest.Claims{"aud": audience, "sub": planted, "scope": "mcp:read"}))
		case r.FormValue("client_id") == "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		default:
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "invalid_client", "error_description": planted + r.FormValue("client_secret")})
		}
	})))
	return issuer
}

// diagnose fills in the form, and returns the first letter of each step's status.
func diagnose(t *testing.T, tab *browser.Tab, idsAndValues ...string) string {
	t.Helper()
	for pair := range slices.Chunk(idsAndValues, 2) {
		evaluate[bool](tab, fmt.Sprintf(`Object.assign(document.getElementById(%q), {value: %q}).dispatchEvent(new Event('change'))`, pair[0], pair[1]))
	}
	tab.Press("#run")
	harness.Eventually(t, "the steps to end", func() bool { return textOf(tab, "#verdict") != "" })
	return evaluate[string](tab, `[...document.querySelectorAll('#steps .tag')].map(tag => tag.textContent[0]).join('')`)
}

func TestDiagnostics(t *testing.T) {
	t.Parallel()
	var seen tap
	addr, issuer := harness.FreeAddr(t), machineIssuer(t, &seen)
	public := harness.Serve(t, seen.before(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})))
	s := harness.Start(t, harness.Options{Addr: addr, Config: harness.NewApp(t).Config() + roomToGuess + fmt.Sprintf(`public_url: %s
		auth: {password: %s, admin_password: %s, issuers: [{url: %q, audience: "api://postern"}]}
		`, public, harness.Password, consoletest.Password, issuer.URL)})
	secret := field(t, s.MustRun("client", "create", "checkup", "--json"), "client_secret")
	s.URL = public
	tab := consoletest.Tab(t, s)
	tab.Go(public + "/console/diagnostics")
	want := func(statuses, text string, idsAndValues ...string) {
		t.Helper()
		if got, steps := diagnose(t, tab, idsAndValues...), textOf(tab, "#steps"); got != statuses || !strings.Contains(steps, text) {
			t.Errorf("want %s and %q, got %s:\n%s", statuses, text, got, steps)
		}
	}
	wantSent := func(secret string, urls ...string) {
		t.Helper()
		if got := seen.carrying(secret); !slices.Equal(got, urls) {
			t.Errorf("a secret went to %v, want %v", got, urls)
		}
	}

	want("ppppppp", "1 tool.", "client-id", "checkup", "client-secret", " "+secret+" ", "endpoint", "/mcp/app")
	wantText(t, textOf(tab, "#steps"), "2 keys from 2 issuers", "ES256", "2026-07-28 and 2025-06-18", "The token is for "+public+"/mcp/app")
	wantSent(secret, public+"/oauth/token")
	want("fnnnnnn", "wrong-secret", "client-secret", "not-the-secret")
	wantSent("not-the-secret", public+"/oauth/token")

	tab.Click("#in-body")
	// This issuer gives whatever is asked for, and clients do not ask for the configured audience.
	want("ppppfnn", "Postern expects api://postern", "issuer", issuer.URL, "client-id", "machine", "client-secret", "first-secret")
	want("ppppppp", "sub "+shown, "audience", "api://postern", "client-secret", "outside-secret")
	wantText(t, textOf(tab, "#steps"), "audience-asked")
	wantSent("outside-secret", issuer.URL+"/token")
	want("fnnnnnn", "fetch-failed", "client-id", "moved", "client-secret", "secret-to-redirect")
	wantSent("secret-to-redirect", issuer.URL+"/token")
	want("fnnnnnn", shown+"[postern:redacted]", "client-id", "stranger")

	want("psssspp", "no JWT", "way", "bearer", "bearer", "Bearer "+harness.Password)
	want("pssssfn", "token-refused", "bearer", consoletest.Password)
	claims := issuertest.Claims{"iss": issuer.URL, "aud": "api://postern", "exp": 4102444800}
	parts := strings.Split(issuer.Token(claims), ".")
	for _, c := range []struct{ statuses, code, token string }{
		{"pfnnnnn", "token-expired", issuer.Token(claims.With(issuertest.Claims{"exp": 1}))},
		{"pfnnnnn", "token-unsigned", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + "."},
		{"pfnnnnn", "token-malformed", "eyJ.!.!"},
		{"pfnnnnn", "issuer-unlisted", issuer.Token(claims.With(issuertest.Claims{"iss": planted}))},
		{"pppfnnn", "key-unknown", issuertest.NewKey().Sign("JWT", claims)},
		{"pppfnnn", "key-of-other-issuer", issuer.Token(claims.With(issuertest.Claims{"iss": public}))},
		{"pppfnnn", "bad-signature", parts[0] + "." + parts[1] + ".AAAA"},
		{"ppppfnn", "audience-mismatch", issuer.Token(claims.With(issuertest.Claims{"aud": planted}))},
	} {
		want(c.statuses, c.code, "bearer", c.token)
		wantSent(c.token)
	}
	if evaluate[bool](tab, `!!document.querySelector('.planted') || document.body.textContent.includes('\u202e')`) {
		t.Error("the steps show planted markup")
	}
	tab.Inspect("console-diagnostics")
	if with := seen.carrying("postern-console="); slices.ContainsFunc(with, func(u string) bool { return !strings.HasPrefix(u, public+"/console") }) {
		t.Errorf("the session's cookie went to %v", with)
	}
}
