package oauth

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	origin      = "https://mcp.example.com"
	password    = "correct-horse-battery-staple"
	callback    = "http://127.0.0.1:4711/callback"
	pkce        = "a-verifier-that-is-long-enough-0123456789-abcdefgh"
	passwordSet = "password: " + password
)

// site is the server with a real store, ledger and policy, on a network that
// exists only in memory. Its /mcp answers with the caller that was admitted.
type site struct {
	testing.TB
	*Server
	dir   string
	hosts map[string]http.Handler // the other servers
	rules *policy.Set

	mu  sync.Mutex
	log []string // the audit events, refusals and service log
}

var policies sync.Map

// newSite takes the keys under auth, in YAML's flow style.
func newSite(t testing.TB, authKeys string) *site {
	s := &site{TB: t, dir: t.TempDir(), hosts: map[string]http.Handler{}}
	s.setPolicy(`{}`)
	s.start(authKeys)
	return s
}

func (s *site) setPolicy(settings string) {
	load, _ := policies.LoadOrStore(settings, sync.OnceValues(func() (*policy.Engine, error) {
		return policy.Load(policy.Options{Settings: json.RawMessage(settings), PublicURL: origin})
	}))
	s.rules = get(load.(func() (*policy.Engine, error))()).Current()
}

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start begins anew on the same data, as a restart does.
func (s *site) start(authKeys string) {
	state := get(store.Open(s.Context(), filepath.Join(s.dir, "data")))
	s.Cleanup(func() { state.Close() })
	guard := auth.NewGuard(auth.Parts{
		Store: state, Throttle: auth.NewThrottle(func() auth.Rules { return s.rules }, ledger.New(state)),
		Audit: s, Log: slog.New(slog.NewTextHandler(s, nil)),
	})
	s.Server = get(New(s.Context(), Parts{Guard: guard, Strangers: s, Providers: s, Vault: get(credentials.OpenVault(s.Context(), guard.Store, new(mask.Watchlist), guard.Log))}))
	s.reload(authKeys)
}

func (s *site) config(authKeys string) *config.Config {
	s.file("postern.yaml", "public_url: "+origin+"\nauth: {"+authKeys+"}\n"+
		"upstreams: {docs: {type: mcp, url: 'http://127.0.0.1:1'}, board: {type: mcp, url: 'http://127.0.0.1:1'}}\n")
	return get(config.Load(filepath.Join(s.dir, "postern.yaml"), apps.Types))
}

func (s *site) reload(authKeys string) {
	cfg := s.config(authKeys)
	get(0, s.guard.UsePassword(s.Context(), cfg.Auth.Password))
	s.Configure(cfg, get(ReadPinned(cfg)))
}

func (s *site) file(name, text string) {
	get(0, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, string(line))
	return len(line), nil
}

func (s *site) Append(event string, fields any) error {
	_, err := fmt.Fprintf(s, "%s %s", event, get(json.Marshal(fields)))
	return err
}

func (s *site) Refused(_, reason string) { fmt.Fprint(s, "refused ", reason) }

// wantLogged wants one line with all the parts.
func (s *site) wantLogged(parts ...string) {
	s.Helper()
	get(0, s.store.DeliverNotes(s.Context(), s.Append))
	if !slices.ContainsFunc(s.log, func(line string) bool { return len(missing(line, parts)) == 0 }) {
		s.Errorf("no line has %q:\n%s", parts, strings.Join(s.log, "\n"))
	}
}

func missing(text string, parts []string) []string {
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return strings.Contains(text, part) })
}

func (s *site) wantText(text string, parts ...string) {
	s.Helper()
	if lacks := missing(text, parts); len(lacks) > 0 {
		s.Errorf("%q is not in: %s", lacks, text)
	}
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	served := r.Clone(r.Context())
	served.RemoteAddr, served.Host = cmp.Or(r.Header.Get("From"), "192.0.2.1")+":5000", cmp.Or(r.Header.Get("Host"), r.URL.Host)
	if served.Body == nil {
		served.Body = http.NoBody
	}
	switch other := s.hosts[r.URL.Host]; {
	case other != nil:
		other.ServeHTTP(w, served)
	case "https://"+r.URL.Host != origin:
		return nil, errors.New("no route to 10.1.2.3")
	case strings.HasPrefix(r.URL.Path, "/mcp"):
		if caller, ok := s.guard.Admit(w, served); ok {
			get(0, json.NewEncoder(w).Encode(caller))
		}
	default:
		s.ServeHTTP(w, served)
	}
	response := w.Result()
	response.Request = r
	return response, nil
}

// answer is a response whose body is JSON.
type answer struct {
	site   *site
	status int
	header http.Header
	body   string
	fields map[string]any
}

func (a answer) text(field string) string {
	text, _ := a.fields[field].(string)
	return text
}

// want checks the status and the OAuth error code, and that an error is described.
func (a answer) want(status int, code string, parts ...string) answer {
	a.site.Helper()
	if a.status != status || a.text("error") != code || code != "" && a.text("error_description") == "" {
		a.site.Fatalf("got %d %s; want %d %s", a.status, a.body, status, code)
	}
	a.site.wantText(a.body, parts...)
	return a
}

func (a answer) ok(parts ...string) answer {
	a.site.Helper()
	return a.want(http.StatusOK, "", parts...)
}

// do takes headers as names and values in turn.
func (s *site) do(method, path, body string, headers ...string) answer {
	request := get(http.NewRequest(method, origin+path, strings.NewReader(body)))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, _ := s.RoundTrip(request)
	defer response.Body.Close()
	a := answer{site: s, status: response.StatusCode, header: response.Header, body: string(get(io.ReadAll(response.Body)))}
	_ = json.Unmarshal([]byte(a.body), &a.fields)
	return a
}

func (s *site) get(path string) answer { return s.do(http.MethodGet, path, "") }

func (s *site) call(path, token string) answer {
	return s.do(http.MethodPost, path, "", "Authorization", "Bearer "+token)
}

// params is names and values in turn. A later one wins, and an empty one is left out.
func params(pairs ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if values.Set(pair[0], pair[1]); pair[1] == "" {
			values.Del(pair[0])
		}
	}
	return values.Encode()
}

func (s *site) post(path, form string, headers ...string) answer {
	return s.do(http.MethodPost, path, form, append([]string{"Content-Type", "application/x-www-form-urlencoded"}, headers...)...)
}

func basic(id, secret string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(id+":"+secret))}
}

func (s *site) register(body string, headers ...string) answer {
	return s.do(http.MethodPost, registerPath, body, append([]string{"Content-Type", "application/json"}, headers...)...)
}

// app is a client, as it sees itself.
type app struct {
	*site
	id, redirect string
}

func (s *site) newApp() *app { return s.newAppAt(callback) }

func (s *site) newAppAt(redirect string) *app {
	s.Helper()
	body := fmt.Sprintf(`{"client_name":"Notes","redirect_uris":[%q],"token_endpoint_auth_method":"none"}`, redirect)
	return &app{s, s.register(body).want(http.StatusCreated, "").text("client_id"), redirect}
}

func (s *site) browser() *forms.Browser {
	origins := []string{origin}
	for host := range s.hosts {
		origins = append(origins, "https://"+host)
	}
	return forms.New(s, origins...)
}

func (a *app) authorizeURL(changes ...string) string {
	return origin + authorizePath + "?" + params(append([]string{
		"response_type", "code", "client_id", a.id, "redirect_uri", a.redirect, "state", "xyz", "resource", origin + "/mcp",
		"code_challenge", oauth2.S256ChallengeFromVerifier(pkce), "code_challenge_method", "S256",
	}, changes...)...)
}

func (a *app) open(changes ...string) *forms.Page {
	return a.browser().Open(a.authorizeURL(changes...))
}

// returned is the query with which the browser has been sent back to the app.
func (a *app) returned(p *forms.Page) url.Values {
	a.Helper()
	if p.Leaves == nil || !strings.HasPrefix(p.Leaves.String(), a.redirect) || p.Status != http.StatusSeeOther {
		a.Fatalf("the browser was not sent back: %d %v %s", p.Status, p.Leaves, p.Text())
	}
	return p.Leaves.Query()
}

// stays checks that the browser was shown a page, and sent nowhere.
func (s *site) stays(p *forms.Page, status int, parts ...string) *forms.Page {
	s.Helper()
	if p.Status != status || p.Leaves != nil {
		s.Fatalf("got %d %v %s; want a page with %d", p.Status, p.Leaves, p.Text(), status)
	}
	s.wantText(p.Text(), parts...)
	return p
}

func (a *app) code(changes ...string) string {
	a.Helper()
	return a.returned(a.open(changes...).Allow(password)).Get("code")
}

func (a *app) codeForm(code string, changes ...string) string {
	return params(append([]string{"grant_type", grantCode, "code", code, "code_verifier", pkce, "client_id", a.id, "redirect_uri", a.redirect}, changes...)...)
}

func (a *app) redeem(code string, changes ...string) answer {
	return a.post(tokenPath, a.codeForm(code, changes...))
}

func (a *app) signIn(changes ...string) (access, refresh string) {
	a.Helper()
	tokens := a.redeem(a.code(changes...)).ok()
	return tokens.text("access_token"), tokens.text("refresh_token")
}

func (a *app) refresh(token string, changes ...string) answer {
	return a.post(tokenPath, params(append([]string{"grant_type", grantRefresh, "refresh_token", token, "client_id", a.id}, changes...)...))
}

func (s *site) create(c NewClient) string {
	return get(CreateClient(s.Context(), s.store, c))
}
