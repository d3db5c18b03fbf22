package console_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

var (
	callLink  = regexp.MustCompile(`href="/console/activity/(\w+)\?at=`)
	olderLink = regexp.MustCompile(`id="older" href="([^"]+)"`)
)

// listed follows Activity to its last page, and returns the calls' ids, oldest first.
func listed(b *forms.Browser, s *harness.Server, query string) (ids []string) {
	for next := []string{"", "/console/activity?" + query}; next != nil; {
		page := b.Open(s.URL + html.UnescapeString(next[1]))
		for _, link := range callLink.FindAllStringSubmatch(page.HTML, -1) {
			ids = append(ids, link[1])
		}
		next = olderLink.FindStringSubmatch(page.HTML)
	}
	slices.Reverse(ids)
	return ids
}

func TestActivityPagesAndFilters(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	sessions := []*mcp.ClientSession{s.Connect(harness.Client{}), s.Connect(harness.Client{Token: s.Token("nightly")})}
	for i := range 120 {
		// The arguments have what the filters look for in other fields.
		harness.Call(t, sessions[i%2], []string{"echo", "echo", "drop"}[i%3], `{"text":"nightly drop","outcome":"denied"}`)
	}
	calls, b := s.Audit("call"), consoletest.Forms(t, s)
	one := calls[30].Text("call_id")
	for query, fits := range map[string]func(harness.Event) bool{
		"":                                    func(harness.Event) bool { return true },
		"caller=nightly":                      func(e harness.Event) bool { return e.Text("caller") == "token:nightly" },
		"tool=drop":                           func(e harness.Event) bool { return e.Text("tool") == "drop" },
		"outcome=denied&caller=password":      func(e harness.Event) bool { return e.Text("tool") == "drop" && e.Text("caller") == "password" },
		"call=+" + strings.ToUpper(one) + "+": func(e harness.Event) bool { return e.Text("call_id") == one },
	} {
		var want []string
		for _, e := range calls {
			if fits(e) {
				want = append(want, e.Text("call_id"))
			}
		}
		if got := listed(b, s, query); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%q lists %d calls, want %d", query, len(got), len(want))
		}
	}
}

func TestDamagedRequestsGetAClearRefusal(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	a := signIn(t, s)
	get := func(path string) harness.Response { return s.Do(http.MethodGet, path, "", a.cookie) }
	for _, c := range []struct {
		got    harness.Response
		status int
		text   string
	}{
		{get("/console/activity?before=yesterday"), 400, "has to be a time"},
		{get("/console/activity?since=31.1."), 400, "since must be a day"},
		{get("/console/activity/calls.csv?outcome=deny"), 400, "must be one of ok, denied"},
		{get("/console/activity?tool=" + strings.Repeat("x", 501)), 400, "500 characters at most"},
		{get("/console?cap=%00"), 400, "damaged"},
		{get("/console?cap=%25&span=week"), 200, "No cap in use fits that"},
		{get("/console/approvals?skip=-9"), 200, "Nothing is waiting"},
		{get("/console/approvals/%ff"), 404, "no such hold"},
		{get("/console/clients/setup?endpoint=/mcp/'"), 404, "no such endpoint"},
		{a.post(s, "/console/switch", "to="+strings.Repeat("x", 300<<10)), 400, "longer than 256 KiB"},
		{a.post(s, "/console/approvals/0a", "verdict=maybe"), 400, "approve, reject or undo"},
		{a.post(s, "/console/tools/accept", "upstream=app&tool="), 400, "one tool, and its digest"},
		{a.post(s, "/console/clients/revoke", "q=x"), 400, "names no grant"},
	} {
		if wantText(t, c.got.Body, c.text); c.got.Status != c.status {
			t.Errorf("%s: %d, want %d", c.text, c.got.Status, c.status)
		}
	}
	header := get("/console").Header
	wantText(t, header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "form-action 'self'")
	wantText(t, header.Get("Cache-Control"), "no-store")
}

func TestNothingIsApprovedOrAcceptedUnseen(t *testing.T) {
	t.Parallel()
	s, app := start(t, consoletest.Auth)
	b, client := consoletest.Forms(t, s), s.Connect(harness.Client{})

	long := strings.Repeat("padding ", 1000) + "and all the money"
	result := harness.Call(t, client, "pay", map[string]string{"note": long})
	id := result.Meta["postern/refusal"].(map[string]any)["approval_id"].(string)
	if list := b.Open(s.URL + "/console/approvals").HTML; !strings.Contains(list, id) || strings.Contains(list, `value="approve"`) {
		t.Errorf("the list offers to approve what it does not show:\n%s", list)
	}
	page := b.Open(s.URL + "/console/approvals/" + id)
	wantText(t, page.Text(), long)
	wantText(t, page.Submit("verdict", "reject").Text(), "Rejected pay for password")
	wantText(t, page.Submit("verdict", "approve").Text(), "Nothing was changed", "admin decided it")

	describe := func(description string) {
		app.AddTool(&mcp.Tool{Name: "two\nlines", Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nil })
		harness.Tools(t, s.Connect(harness.Client{Path: "/mcp/app"}))
	}
	accept := func(page *forms.Page) string {
		wantText(t, page.HTML, hex.EncodeToString([]byte("two\nlines")))
		return page.Submit("digest", regexp.MustCompile(`name="digest" value="(\w+)"`).FindStringSubmatch(page.HTML)[1]).Text()
	}
	describe("harmless")
	page = b.Open(s.URL + "/console/tools")
	describe("harmful")
	wantText(t, accept(page), "Nothing was accepted", "changed again", "harmful")
	wantText(t, accept(b.Open(s.URL+"/console/tools")), `Accepted two\u000alines`)
	if len(app.Calls()) > 0 {
		t.Errorf("the app saw %v", app.Calls())
	}
}

// These adapters list their tools without their app, so a list alone would call them ready.
func TestHealthAsksTheAppsThemselves(t *testing.T) {
	t.Parallel()
	kanna := kannatest.Start(t, kannatest.Options{})
	s, _ := start(t, fmt.Sprintf(`  up: {type: kanna, url: %q, password: %q, prefix: up_}
		  down: {type: kanna, url: "http://%s"}
		  bus: {type: nats, url: "nats://%[3]s", subjects: [a]}
		`, kanna.URL, kanna.Password, harness.FreeAddr(t))+consoletest.Auth)
	b, text := consoletest.Forms(t, s), ""
	harness.Eventually(t, "every probe to end", func() bool {
		text = b.Open(s.URL + "/console").Text()
		return !strings.Contains(text, "checking")
	})
	if wantText(t, text, `The upstream "down" failed`, "the NATS server at"); strings.Count(text, " ready") != 2 {
		t.Errorf("two upstreams should be ready: %s", text)
	}
}

func TestOverviewShowsTheCertificateFromACME(t *testing.T) {
	addr := harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{TLSAddr: addr, HTTPAddr: harness.FreeAddr(t)})
	harness.Start(t, harness.Options{Addr: addr, Env: []string{"POSTERN_ADMIN=" + consoletest.Password}, Args: []string{
		"--upstream", harness.NewApp(t).URL, "--domain", "mcp.postern.test", "--listen", addr,
		"--acme-directory", authority.Directory, "--acme-ca-file", authority.CAFile, "--acme-http-listen", "off",
	}})
	_, port, _ := net.SplitHostPort(addr)
	public := "https://mcp.postern.test:" + port
	b := forms.New(authority.Transport(addr), public)
	harness.Eventually(t, "a certificate", func() bool { return b.Open(public+"/console").Err == nil })
	page := b.Open(public+"/console").Submit("password", consoletest.Password)
	wantText(t, page.Text(), "Expires in ", "from Pebble")
	wantText(t, fmt.Sprint(b.Jar.Cookies(page.URL)), "__Host-postern-console=")
}

func TestASessionHoldsOnEveryReplica(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("store: %q\n", pgtest.Start(t).Database(t)) + consoletest.Auth
	one, _ := start(t, config)
	other, _ := start(t, config)
	client := one.Connect(harness.Client{})
	harness.Call(t, client, "spend", `{"text":"k"}`)
	hold(t, client, "pay", "rent")
	a := signIn(t, one)
	for path, text := range map[string]string{"?cap=TWO": "two k", "/approvals": "ask rent", "/clients?q=x": "No token", "/tools": "spend"} {
		wantText(t, other.Do(http.MethodGet, "/console"+path, "", a.cookie).Body, text)
	}
	harness.Eventually(t, "one replica to show the other's call", func() bool {
		return callLink.MatchString(other.Do(http.MethodGet, "/console/activity?tool=SPEND", "", a.cookie).Body)
	})
	if a.post(other, "/console/logout", ""); a.isIn(one) {
		t.Error("signing out at one replica left the session open at the other")
	}
}

func TestOnlyWhatSucceededIsGreen(t *testing.T) {
	t.Parallel()
	s, app := start(t, consoletest.Auth)
	finish := make(chan struct{})
	app.AddTool(&mcp.Tool{Name: "pay", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if strings.Contains(string(r.Params.Arguments), "slow") {
			<-finish
		}
		return &mcp.CallToolResult{IsError: strings.Contains(string(r.Params.Arguments), "broke"), Content: []mcp.Content{&mcp.TextContent{Text: "The bank says so."}}}, nil
	})
	tab, client := consoletest.Tab(t, s), s.Connect(harness.Client{})
	approve := func(id string) {
		tab.Go(s.URL + "/console/approvals/" + id)
		tab.FollowLive("button[value=approve]")
	}
	approve(hold(t, client, "pay", "slow"))
	waitText(t, tab, "#outcome .warn", "Approved pay for password. It is running.")
	close(finish)
	waitText(t, tab, "#outcome .good", "It ran.")

	revoked := hold(t, s.Connect(harness.Client{Token: s.Token("gone")}), "pay", "late")
	s.MustRun("token", "revoke", "gone")
	approve(revoked)
	waitText(t, tab, "#outcome .bad", "It was then refused, and did not run. The credential")

	broke := hold(t, client, "pay", "broke")
	approve(broke)
	waitText(t, tab, "#outcome .bad", "The app answered with an error.")
	if green := evaluate[int](tab, `document.querySelectorAll('#decided .good').length`); green != 1 {
		t.Errorf("%d decisions are green: %s", green, textOf(tab, "#decided"))
	}
	tab.Inspect("console-outcomes")
	tab.Go(s.URL + "/console/approvals/" + broke)
	wantText(t, textOf(tab, ".state.bad")+textOf(tab, "#answer"), "error", "The bank says so.")

	tab.Go(s.URL + "/console")
	wantText(t, textOf(tab, "#failed"), "1")
	tab.Inspect("console-failures")
	tab.FollowLive("a:has(#failed)")
	if rows := evaluate[int](tab, `document.querySelectorAll('#records tbody tr').length`); rows != 1 {
		t.Errorf("%d calls are listed as failed", rows)
	}
}
