package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

const (
	// markup would leave text, an attribute or a pre, and make an element that the tests look for.
	markup = `'"></pre><img class=planted src=x onerror=alert(1)>{{.}}`
	// hidden turns the text after it around. Pages have to show it as spelled.
	hidden, spelled = "\u202e", `\u202e`
	planted, shown  = markup + hidden, markup + spelled
	// inJSON is how planted is shown where it is part of a JSON text.
	inJSON = `\"></pre><img class=planted src=x onerror=alert(1)>{{.}}` + spelled
)

func evaluate[T any](tab *browser.Tab, script string) T {
	return browser.Run(tab, chromedp.Evaluate[T](script))
}

// textOf reads in one step, since a live element may be replaced between two.
func textOf(tab *browser.Tab, selector string) string {
	return evaluate[string](tab, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ''`, selector))
}

func waitText(t *testing.T, tab *browser.Tab, selector, text string) {
	t.Helper()
	harness.Eventually(t, selector+" to show "+text, func() bool { return strings.Contains(textOf(tab, selector), text) })
}

// confirm presses a button that asks first.
func confirm(t *testing.T, tab *browser.Tab, selector string) {
	t.Helper()
	tab.Press(selector)
	wantText(t, textOf(tab, selector), "?")
	tab.FollowLive(selector)
}

// inspect checks that a page shows the texts, and that nobody's text has become markup or stayed invisible.
func inspect(t *testing.T, tab *browser.Tab, name string, texts ...string) {
	t.Helper()
	wantText(t, textOf(tab, "body"), texts...)
	if evaluate[bool](tab, `!!document.querySelector('.planted')`) || strings.Contains(evaluate[string](tab, `document.documentElement.textContent`), hidden) {
		t.Errorf("%s has planted markup or an invisible character:\n%s", name, evaluate[string](tab, `document.body.innerHTML`))
	}
	if outside := evaluate[[]string](tab, `performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(location.origin))`); len(outside) > 0 {
		t.Errorf("%s loaded %v", name, outside)
	}
	tab.Inspect("console-" + name)
	const tiny = `[...document.querySelectorAll('body *')].filter(e => e.innerText && parseFloat(getComputedStyle(e).fontSize) < 12).map(e => e.innerText)`
	if labels := evaluate[[]string](tab, tiny); len(labels) > 0 {
		t.Errorf("%s has text too small to read: %q", name, labels)
	}
}

func failingApp(t *testing.T) string {
	app := harness.NewApp(t)
	app.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				return nil, fmt.Errorf("%s key-of-the-broken-app", planted)
			}
			return next(ctx, method, request)
		}
	})
	return fmt.Sprintf("  broken: {type: mcp, url: %q, headers: {X-Key: key-of-the-broken-app}}\n", app.URL)
}

func TestEveryPageWithMarkupInEveryField(t *testing.T) {
	t.Parallel()
	issuer := provider(t, issuertest.Claims{"sub": markup, "email": planted, "groups": []string{"security", planted}})
	s, app := start(t, failingApp(t)+fmt.Sprintf(`auth:
		  password: %s
		  admin_password: %s
		  issuers: [{url: %q, login: {client_id: postern, admin_groups: [security]}}]
		policy: {settings: {login: {people: [{subjects: ["*"]}], owners: [{groups: [security]}]}}}
		`, harness.Password, consoletest.Password, issuer), markup, planted)
	tab := browser.Open(t)

	// The caller is a person from the provider, with a client that named itself.
	page, redeem := authorize(t, s, markup, issuer)
	grant := redeem(page.Submit("provider", issuer).Submit("decision", "allow"))
	token := s.Token("ci", "--group", markup)
	client := s.Connect(harness.Client{Token: grant})
	arguments := map[string]string{"text": planted}
	for _, tool := range []string{markup, "drop", "spend", "spend"} {
		harness.Call(t, client, tool, arguments)
	}
	approved, rejected, timed := hold(t, client, "pay", planted), hold(t, client, "pay", "AKIAIOSFODNN7EXAMPLE"), hold(t, client, "post", planted)
	app.AddTool(&mcp.Tool{Name: planted, Description: planted, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	harness.Tools(t, s.Connect(harness.Client{Path: "/mcp/app"}))

	tab.Go(s.URL + "/console/login?next=" + url.QueryEscape(planted))
	inspect(t, tab, "login", "Admin password")
	tab.Follow("button[name=provider]")
	by := "oidc:" + issuer + "#" + markup

	// Overview
	waitText(t, tab, "#upstreams", "failing")
	waitText(t, tab, "#upstreams", "ready")
	wantText(t, textOf(tab, "#upstreams"), "7 tools", shown+" [postern:redacted]")
	wantText(t, textOf(tab, "#caps"), "two "+shown, "2 of 2")
	inspect(t, tab, "overview", s.Audit("serve")[0].Text("policy"), "Postern does not end TLS")
	if refused := textOf(tab, "#refused"); refused != "1" || !evaluate[bool](tab, `!!document.querySelector('.chart rect')`) {
		t.Errorf("the chart has %s refusals", refused)
	}
	if harness.Refusal(harness.Call(t, client, "spend", arguments)) == "" {
		t.Fatal("the cap is not full")
	}
	confirm(t, tab, "#caps button")
	inspect(t, tab, "reset", "Reset two "+shown)
	if refusal := harness.Refusal(harness.Call(t, client, "spend", arguments)); refusal != "" {
		t.Errorf("after the reset: %s", refusal)
	}

	// Activity
	tab.FollowLive(`nav a[href="/console/activity"]`)
	harness.Call(t, client, "echo", arguments)
	waitText(t, tab, "#records", "echo")
	inspect(t, tab, "activity", shown, "never "+shown)
	tab.Type("#caller", by)
	tab.Type("#tool", " DROP ")
	tab.Follow("#filter")
	if rows := evaluate[int](tab, `document.querySelectorAll('#records tbody tr').length`); rows != 1 {
		t.Errorf("the filter left %d calls", rows)
	}
	inspect(t, tab, "filtered", "denied")
	tab.FollowLive("#records td.main a")
	wantText(t, textOf(tab, "#decision"), "never "+shown)
	inspect(t, tab, "call", inJSON)
	tab.Go(s.URL + "/console/activity?show=events&text=" + url.QueryEscape(markup))
	inspect(t, tab, "events", "sign_in", "img class=planted")

	// Approvals
	tab.Go(s.URL + "/console/approvals")
	inspect(t, tab, "approvals", "ask "+shown, inJSON, "[postern:redacted]")
	left := textOf(tab, ".timer")
	harness.Eventually(t, "the countdown to move", func() bool { return textOf(tab, ".timer") != left })
	wantText(t, textOf(tab, ".timer"), "Runs by itself in ")
	arrived := hold(t, client, "pay", "later")
	waitText(t, tab, "#pending", "ask later")
	s.MustRun("approvals", "reject", arrived)
	for id, verdict := range map[string]string{rejected: "reject", timed: "undo", approved: "approve"} {
		tab.FollowLive("#hold-" + id + " button[value=" + verdict + "]")
	}
	tab.Go(s.URL + "/console/approvals/" + approved)
	waitText(t, tab, ".state", "done")
	tab.Press("#answer summary")
	inspect(t, tab, "approval", "The app's answer", "by "+shown)
	tab.Go(s.URL + "/console/approvals")
	inspect(t, tab, "decided", "Nothing is waiting", "rejected", "cancelled", "done")
	if want := []string{markup, "spend", "spend", "spend", "echo", "pay"}; !slices.Equal(app.Calls(), want) {
		t.Errorf("the app saw %q, want %q", app.Calls(), want)
	}

	// Tools
	tab.Go(s.URL + "/console/tools?q=" + url.QueryEscape(markup))
	wantText(t, textOf(tab, ".difference .good"), `"description"`, inJSON)
	inspect(t, tab, "tools", shown, "changed", "destructive")
	tab.Follow("button[name=digest]")
	if inspect(t, tab, "accepted", "Accepted "+shown); textOf(tab, ".unaccepted") != "" {
		t.Error("the tool is still not accepted")
	}

	// Clients
	tab.Go(s.URL + "/console/clients?q=" + url.QueryEscape(markup[:9]))
	inspect(t, tab, "found", "No token fits that")
	tab.Go(s.URL + "/console/clients")
	wantText(t, textOf(tab, "#grants"), markup, shown, "first used")
	inspect(t, tab, "clients", "group "+markup)
	for selector, revoked := range map[string]string{"#grants button": grant, "#tokens button": token} {
		before := statusWith(s, revoked)
		if confirm(t, tab, selector); before != http.StatusOK || statusWith(s, revoked) != http.StatusUnauthorized {
			t.Errorf("%s: the credential got %d before, and %d after", selector, before, statusWith(s, revoked))
		}
	}
	confirm(t, tab, "#registrations button")
	tab.Follow("#setup")
	tab.Follow(`.tabs a[href$="app"]`)
	evaluate[bool](tab, `!!(navigator.clipboard.writeText = async text => { window.copied = text; })`)
	if tab.Click("[data-copy=endpoint]"); evaluate[string](tab, `window.copied`) != s.URL+"/mcp/app" {
		t.Errorf("Copy took %q", evaluate[string](tab, `window.copied`))
	}
	inspect(t, tab, "setup", "codex mcp add postern --url '"+s.URL+"/mcp/app'", "VS Code")

	if status := tab.Go(s.URL + "/console/activity/" + url.PathEscape(planted)); status != http.StatusNotFound {
		t.Errorf("an unknown call: %d", status)
	}
	inspect(t, tab, "problem", "no finished call")

	// The off switch
	tab.Go(s.URL + "/console")
	confirm(t, tab, "#switch-off")
	off := statusWith(s, harness.Password)
	inspect(t, tab, "off", "Postern is off")
	if tab.FollowLive("#switch-on"); off != http.StatusNotFound || statusWith(s, harness.Password) != http.StatusOK {
		t.Errorf("a client got %d while off, and %d afterwards", off, statusWith(s, harness.Password))
	}
	s.Kill() // the browser's idle connections would put off a clean stop
	harness.Eventually(t, "the page to say that it is out of date", func() bool { return evaluate[bool](tab, `!stale.hidden`) })
	s.Start()
	harness.Eventually(t, "the page to be live again", func() bool { return evaluate[bool](tab, `stale.hidden`) })
	tab.Follow("#sign-out")
	if tab.Go(s.URL + "/console"); !strings.HasSuffix(tab.URL(), "/console/login") {
		t.Errorf("after signing out, the console leads to %s", tab.URL())
	}

	wantAudited(t, s, "cap_reset", by, "rule", "two "+planted, "key", planted)
	for id, state := range map[string]string{approved: "approved", rejected: "rejected", timed: "cancelled"} {
		wantAudited(t, s, "approval", by, "approval_id", id, "state", state)
	}
	for _, event := range []string{"tools_accepted", "grant_ended", "token_revoked", "client_revoked", "off", "on", "console_sign_out"} {
		wantAudited(t, s, event, by)
	}
}
