package serve_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestUnknownHostIsRefused(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + `
		public_url: https://mcp.example.com
		policy: {settings: {hosts: [extra.example.com]}}`})
	for _, host := range []string{"rebound.example", "mcp.example.com.rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example:80"} {
		wantStatus(t, echo(s, "Host: "+host), http.StatusForbidden, "policy.settings.hosts")
		wantStatus(t, echo(s, "Host: "+host, "X-Forwarded-Host: localhost"), http.StatusForbidden, "policy.settings.hosts")
	}
	wantCalls(t, app)
	// The app has go-sdk's own rebinding guard, so these pass only if it is sent its own Host.
	for _, host := range []string{s.Addr, "localhost:8780", "[::1]", "mcp.example.com", "MCP.Example.com.:443", "extra.example.com"} {
		wantStatus(t, echo(s, "Host: "+host), http.StatusOK, "hello")
	}

	s.Stop()
	if sums := s.Audit("refused"); len(sums) != 1 || sums[0].Text("reasons") != `{"host":8}` {
		t.Errorf("the refusals were audited as %v, want one sum of 8", sums)
	}
}

func TestOnlyListedOriginsAreServed(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + `policy: {settings: {origins: ["https://claude.ai"]}}`})
	for _, origin := range []string{"https://other.example", "https://claude.ai.other.example", "http://claude.ai", "null"} {
		for _, refused := range []harness.Response{
			echo(s, "Origin: "+origin),
			s.Do(http.MethodOptions, "/mcp", "", "Origin: "+origin, "Access-Control-Request-Method: POST"),
		} {
			wantStatus(t, refused, http.StatusForbidden, "policy.settings.origins")
			if allowed := refused.Header.Get("Access-Control-Allow-Origin"); allowed != "" {
				t.Errorf("%s may read its refusal", allowed)
			}
		}
	}
	wantCalls(t, app)
	wantStatus(t, echo(s), http.StatusOK, "hello")

	const listed = "Origin: https://claude.ai"
	for _, path := range []string{"/mcp", "/mcp/app", "/oauth/token", "/.well-known/oauth-protected-resource/mcp"} {
		preflight := s.Do(http.MethodOptions, path, "", listed, "Access-Control-Request-Method: POST",
			"Access-Control-Request-Headers: authorization,content-type,mcp-protocol-version,mcp-session-id,mcp-param-region")
		wantStatus(t, preflight, http.StatusNoContent, "")
		wantHeader(t, preflight, "Access-Control-Allow-Headers", "Authorization", "Mcp-Protocol-Version", "Mcp-Session-Id", "Mcp-Param-Region")
	}
	challenge := echo(s, listed, "Authorization:")
	wantStatus(t, challenge, http.StatusUnauthorized, "")
	wantHeader(t, challenge, "Access-Control-Allow-Origin", "https://claude.ai")
	wantHeader(t, challenge, "Access-Control-Expose-Headers", "WWW-Authenticate", "Mcp-Session-Id")
	answer := echo(s, listed)
	wantStatus(t, answer, http.StatusOK, "hello")
	wantHeader(t, answer, "Access-Control-Allow-Origin", "https://claude.ai")
}

func TestTrailingSlashIsServedWithoutRedirect(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config()})
	for _, path := range []string{"/mcp", "/mcp/", "/mcp?x=1", "/mcp/app", "/mcp/app/"} {
		wantStatus(t, s.Post(path, callBody("echo", `{"text":"hello"}`), callHeaders("echo")...), http.StatusOK, "hello")
	}
	for _, path := range []string{"/", "/mcp/other", "/mcpx", "/.well-known/other"} {
		wantStatus(t, s.Post(path, callBody("echo", `{}`), callHeaders("echo")...), http.StatusNotFound, "")
	}
}

// A window of a minute keeps a loaded machine from outrunning the test.
const slowThrottle = "policy: {settings: {login: {guesses: {per: 1m}}}}\n"

func TestWrongPasswordsAreThrottledByTheRealAddress(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + slowThrottle})
	token := s.Token("bystander")
	for range 5 {
		wantStatus(t, echo(s), http.StatusOK, "hello") // right ones are not counted
	}
	for i := range 3 {
		wrong := echo(s, bearer("guess"), "X-Forwarded-For: 203.0.113."+strconv.Itoa(i))
		wantStatus(t, wrong, http.StatusUnauthorized, "")
		wantHeader(t, wrong, "WWW-Authenticate", `Bearer resource_metadata="`+s.URL)
	}
	for _, password := range []string{"guess", harness.Password} {
		throttled := echo(s, bearer(password), "X-Forwarded-For: 203.0.113.99")
		wantStatus(t, throttled, http.StatusTooManyRequests, "Too many wrong guesses")
		if wait, _ := strconv.Atoi(throttled.Header.Get("Retry-After")); wait < 1 || wait > 61 {
			t.Errorf("Retry-After is %q", throttled.Header.Get("Retry-After"))
		}
	}
	if calls := len(app.Calls()); calls != 5 {
		t.Errorf("the app saw %d calls, want 5", calls)
	}
	wantStatus(t, echo(s, bearer(token)), http.StatusOK, "hello")
}

func TestTrustedProxyNamesTheAddress(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config() + slowThrottle + "trusted_proxies: [127.0.0.1]"})
	// What stands left of the proxy's own entry is the client's claim.
	for i := range 3 {
		wantStatus(t, echo(s, bearer("guess"), "X-Forwarded-For: 192.0.2."+strconv.Itoa(i)+", 203.0.113.7"), http.StatusUnauthorized, "")
	}
	wantStatus(t, echo(s, "X-Forwarded-For: 203.0.113.7"), http.StatusTooManyRequests, "")
	wantStatus(t, echo(s, "X-Forwarded-For: 203.0.113.8"), http.StatusOK, "hello")
	if address := s.WaitAudit("call", 1)[0].Text("address"); address != "203.0.113.8" {
		t.Errorf("the call was audited from %s", address)
	}
}

func wantHidden(t *testing.T, s *harness.Server) {
	t.Helper()
	wantStatus(t, echo(s), http.StatusNotFound, "")
	for _, path := range []string{
		"/mcp", "/mcp/app", "/oauth/authorize", "/oauth/login", "/oauth/token",
		"/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server",
	} {
		wantStatus(t, s.Do(http.MethodGet, path, ""), http.StatusNotFound, "")
	}
	wantStatus(t, s.Do(http.MethodGet, "/healthz", ""), http.StatusOK, "ok")
}

func awaitStatus(t *testing.T, s *harness.Server, status int) {
	t.Helper()
	harness.Eventually(t, "/mcp to answer "+strconv.Itoa(status), func() bool { return s.Do(http.MethodGet, "/mcp", "").Status == status })
}

func TestOffHidesEverythingUntilOn(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	s.MustRun("off")
	awaitStatus(t, s, http.StatusNotFound)
	wantHidden(t, s)
	s.Restart()
	wantHidden(t, s)
	wantCalls(t, app)

	s.MustRun("on")
	awaitStatus(t, s, http.StatusUnauthorized)
	wantStatus(t, echo(s), http.StatusOK, "hello")
	s.WaitAudit("off", 1)
	s.WaitAudit("on", 1)
}

func TestWithoutCredentialsNothingAnswers(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + "auth: {}"})
	wantHidden(t, s)
	wantCalls(t, app)
	if !strings.Contains(s.Log(), "postern token create") {
		t.Error("the log does not say how to let clients in")
	}

	token := s.Token("first")
	awaitStatus(t, s, http.StatusUnauthorized)
	wantStatus(t, echo(s, bearer(token)), http.StatusOK, "hello")
	s.MustRun("token", "revoke", "first")
	awaitStatus(t, s, http.StatusNotFound)
}

func TestUpstreamGetsItsOwnCredentialOnly(t *testing.T) {
	t.Parallel()
	app, seen := newApp(t), make(chan http.Header, 100)
	handler := harness.BothEras(app.Server)
	url := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Clone()
		handler.ServeHTTP(w, r)
	}))
	s := harness.Start(t, harness.Options{Env: []string{"APP_KEY=key-of-the-app"}, Config: `
		upstreams:
		  app: {type: mcp, url: "` + url + `", headers: {X-Key: "${APP_KEY}"}}`})
	wantStatus(t, echo(s, "Cookie: session=1", "X-Key: mine"), http.StatusOK, "hello")
	for range len(seen) {
		if header := <-seen; header.Get("Authorization")+header.Get("Cookie") != "" || strings.Join(header["X-Key"], ",") != "key-of-the-app" {
			t.Errorf("the app was sent %v", header)
		}
	}
	if got := harness.Text(harness.Call(t, s.Connect(harness.Client{}), "echo", `{"text":"a key-of-the-app b"}`)); got != "a [postern:redacted] b" {
		t.Errorf("the app's credential came back as %q", got)
	}
}

func TestSessionOutlastsARestartAndBelongsToItsCaller(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	greeting := s.Post("/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":`+
		`{"protocolVersion":"`+harness.Revision2025+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	session := "Mcp-Session-Id: " + greeting.Header.Get("Mcp-Session-Id")
	wantStatus(t, s.Post("/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, session), http.StatusAccepted, "")
	s.Restart()

	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hello"}}}`
	wantStatus(t, s.Post("/mcp", call, session, bearer(s.Token("other"))), http.StatusNotFound, "initialize")
	wantStatus(t, s.Post("/mcp", call, "Mcp-Session-Id: unknown"), http.StatusNotFound, "initialize")
	wantCalls(t, app)
	wantStatus(t, s.Post("/mcp", call, session), http.StatusOK, "hello")
}
