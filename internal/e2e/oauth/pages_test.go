package oauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

func TestChromiumGoesThroughLoginAllowAndDeny(t *testing.T) {
	t.Parallel()
	tab := browser.Open(t)
	app := newApp(t)
	provider := issuertest.New("")
	provider.URL = strings.Replace(harness.Serve(t, provider), "127.0.0.1", "localhost", 1) // another site, as far as cookies go
	provider.Person = issuertest.Claims{"email": "ann@example.com"}
	s := harness.Start(t, harness.Options{Config: app.Config() + fmt.Sprintf(`
		auth: {password: %s, issuers: [{url: %q, login: {name: Example ID, client_id: postern}}]}
		policy: {settings: {login: {people: [{emails: [ann@example.com]}]}}}`, harness.Password, provider.URL)})

	// The callback leads on to a second origin, which a form-action in the policy would block.
	landing := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Back in the app.") }))
	callback := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, landing+"/?"+r.URL.RawQuery, http.StatusFound)
	})) + "/callback"
	decide := func(decision string) url.Values {
		t.Helper()
		tab.Follow("button[value=" + decision + "]")
		arrived, err := url.Parse(tab.URL())
		if err != nil || !strings.HasPrefix(tab.URL(), landing) || arrived.Query().Get("state") != "s1" || arrived.Query().Get("iss") != s.URL {
			t.Fatalf("the browser is at %s", tab.URL())
		}
		return arrived.Query()
	}
	signIn := func(password string) int {
		tab.Type("#password", password)
		return tab.Follow("button.primary")
	}

	notes := register(t, s, "Claude Code (notes)", callback)
	tab.Go(notes.startURL())
	tab.Inspect("login")
	if status := signIn("not-the-password"); status != http.StatusForbidden {
		t.Errorf("a wrong password got %d", status)
	}
	wantText(t, tab.Text("[role=alert]"), "wrong")
	tab.Inspect("login-wrong")
	signIn(harness.Password)
	wantText(t, tab.Text("main"), "Claude Code (notes)", callback, s.URL+"/mcp")
	tab.Inspect("consent")
	tab.Click("input[name=read_only]")
	reader := s.Connect(harness.Client{Token: notes.exchange(decide("allow").Get("code")).AccessToken})
	harness.Call(t, reader, "echo", `{"text":"hi"}`)
	if rule := harness.Refusal(harness.Call(t, reader, "erase", nil)); rule != "scope" {
		t.Errorf("a read-only grant's write was refused by %q", rule)
	}

	provider.Person = issuertest.Claims{"email": "ann@example.com", "email_verified": false}
	tab.Go(notes.startURL())
	tab.Follow("button[name=provider]")
	wantText(t, tab.Text("[role=alert]"), "has not verified")
	tab.Inspect("login-refused")
	tab.Follow("#back")
	wantText(t, tab.URL(), landing, "error=access_denied")

	provider.Person = issuertest.Claims{"email": "ann@example.com"}
	tab.Go(notes.startURL())
	tab.Follow("button[name=provider]")
	wantText(t, tab.Text("#account"), "ann@example.com")
	harness.Call(t, s.Connect(harness.Client{Token: notes.exchange(decide("allow").Get("code")).AccessToken}), "erase", nil)
	if calls := app.Calls(); !slices.Equal(calls, []string{"echo", "erase"}) {
		t.Errorf("the app saw %v", calls)
	}

	name := `<img src=x onerror="document.title='ran'">` + strings.Repeat("W", 60)
	tab.Go(register(t, s, name, callback).startURL())
	signIn(harness.Password)
	if shown := tab.Text("#client"); shown != name || browser.Run(tab, chromedp.Title()) == "ran" {
		t.Errorf("the name shows as %q", shown)
	}
	tab.Inspect("consent-long-name")
	if denied := decide("deny"); denied.Get("error") != "access_denied" || denied.Has("code") {
		t.Errorf("Deny sent %v", denied)
	}

	tab.Go(register(t, s, "Claude", "https://app.example/api/mcp/auth_callback").startURL())
	tab.Follow("button[name=provider]")
	wantText(t, tab.Text("#destination"), "app.example")
	tab.Inspect("consent-hosted")

	tab.Go(s.URL + "/oauth/authorize?client_id=gone")
	wantText(t, tab.Text("[role=alert]"), "add it again")
	tab.Inspect("problem")
}

func TestChromiumAllowsByEnterAndByADoubleTapOverASlowLink(t *testing.T) {
	t.Parallel()
	tab, addr := browser.Open(t), harness.FreeAddr(t)
	var loseAnswer atomic.Bool
	link := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	stalled := make(chan struct{})
	public := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/oauth/consent" || !loseAnswer.Swap(false) {
			link.ServeHTTP(w, r)
			return
		}
		link.ServeHTTP(httptest.NewRecorder(), r)
		close(stalled)
		<-r.Context().Done() // the second tap makes the browser give this request up
	}))
	s := harness.Start(t, harness.Options{Addr: addr, Config: newApp(t).Config() + "public_url: " + public})
	s.URL = public
	answers := make(chan url.Values, 8)
	notes := register(t, s, "Notes", harness.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/callback" {
			answers <- r.URL.Query()
		}
	}))+"/callback")
	signsIn := func(decide func()) {
		t.Helper()
		tab.Go(notes.startURL())
		tab.Type("#password", harness.Password)
		tab.Follow("button.primary")
		decide()
		harness.Eventually(t, "the browser to return", func() bool { return len(answers) > 0 })
		echoes(t, s, notes.exchange((<-answers).Get("code")).AccessToken)
	}
	signsIn(func() { tab.Strike(browser.Keyboard, tab.Aim("input[name=read_only]")) })
	signsIn(func() {
		loseAnswer.Store(true)
		allow := tab.Aim("button[value=allow]")
		tab.Strike(browser.Finger, allow)
		<-stalled
		tab.Strike(browser.Finger, allow)
	})
}
