package percaller_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestOnePosternSignsInToAnother(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	inner := harness.Start(t, harness.Options{Config: app.Config()})
	outer := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  inner: {type: mcp, url: %q, per_caller: {oauth: {}}}\n", inner.URL+"/mcp")})
	wantText(t, outer.MustRun("status"), "inner", "answers")
	for _, revision := range harness.Revisions {
		token := outer.Token("t" + revision)
		session := outer.Connect(harness.Client{Revision: revision, Token: token})
		wantTools(t, session, "inner_sign_in")
		link := linkIn(t, harness.Call(t, session, "inner_sign_in", nil))

		browser := forms.New(nil, outer.URL, inner.URL)
		page := browser.Open(link).Submit("password", token).Submit("connect", "inner").Allow(harness.Password)
		wantText(t, page.Text(), "inner is connected")
		wantCall(t, session, "inner_sign_in", nil, "is signed in")
		wantTools(t, session, "echo")
		wantCall(t, session, "echo", `{"text":"hi"}`, "hi")

		wantText(t, page.Submit("end", "inner").Text(), "Not connected")
		linkIn(t, harness.Call(t, session, "echo", `{"text":"hi"}`))
		wantTools(t, session, "inner_sign_in")
	}
	inner.WaitAudit("grant_ended", 2)
	if clients := strings.Count(inner.MustRun("client", "list"), "Postern at "); clients != 1 || len(app.Calls()) != 2 {
		t.Errorf("Postern registered %d times, and the app saw %v", clients, app.Calls())
	}
	if events := outer.WaitAudit("connection_ended", 2); events[0].Text("upstream") != "inner" || len(outer.Audit("tools_new")) > 0 {
		t.Errorf("the log has %v and %v", events, outer.Audit("tools_new"))
	}
}

func TestAClientThatOpensLinksFinishesTheCallAndListsAgain(t *testing.T) {
	t.Parallel()
	notes, other := newNotes(t), harness.NewApp(t)
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, "") + fmt.Sprintf("  other: {type: mcp, url: %q}\n", other.URL)})
	for i, revision := range harness.Revisions {
		for j, path := range []string{"/mcp", "/mcp/notes"} {
			person := fmt.Sprintf("person%d%d", i, j)
			token := s.Token(person)
			var opens atomic.Bool
			var changes atomic.Int32
			session := s.Connect(harness.Client{Revision: revision, Path: path, Token: token, Options: &mcp.ClientOptions{
				Capabilities:           &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) },
				ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					if !opens.Load() {
						return &mcp.ElicitResult{Action: "decline"}, nil
					}
					go connect(s, notes, request.Params.URL, token, person) // a client accepts before its person has finished
					return &mcp.ElicitResult{Action: "accept"}, nil
				},
			}})
			wantText(t, strings.Join(harness.Tools(t, session), " "), "notes_sign_in")
			linkIn(t, harness.Call(t, session, "notes_sign_in", nil))

			opens.Store(true)
			wantCall(t, session, "notes_sign_in", nil, "is signed in")
			harness.Eventually(t, "a notice that the tools have changed", func() bool { return changes.Load() > 0 })
			wantText(t, strings.Join(harness.Tools(t, session), " "), "whoami")

			notes.Expire(person, true)
			wantCall(t, session, "whoami", nil, person+" "+person)
		}
	}
}

func TestCallersAndTheirAccountsStayApart(t *testing.T) {
	t.Parallel()
	notes := newNotes(t)
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, "") + fmt.Sprintf("  other: {type: mcp, url: %q}\n", harness.NewApp(t).URL) +
		`policy: {settings: {access: [{upstreams: [notes], callers: ["token:ann", "token:bob"]}]}}`})
	annToken, bobToken, eveToken := s.Token("ann"), s.Token("bob"), s.Token("eve")
	const path = "/mcp/notes"
	ann, bob := s.Connect(harness.Client{Token: annToken, Path: path}), s.Connect(harness.Client{Token: bobToken, Path: path, Revision: harness.Revision2025})
	annLink, bobLink := linkIn(t, harness.Call(t, ann, "whoami", nil)), linkIn(t, harness.Call(t, bob, "whoami", nil))

	// Neither her link nor the issuer's page is of use in another's browser.
	wantText(t, forms.New(nil, s.URL).Open(annLink).Submit("password", bobToken).Text(), "made for another caller")
	wantText(t, forms.New(nil, s.URL).Open(annLink).Submit("password", harness.Password).Text(), "made for another caller")
	away := forms.New(nil, s.URL).Open(annLink).Submit("password", annToken).Submit("connect", "notes")
	bobs := forms.New(nil, s.URL)
	bobs.Open(bobLink).Submit("password", bobToken).Submit("connect", "notes")
	wantText(t, bobs.Open(notes.Allow(away.Leaves, "bob").String()).Text(), "began in another browser")
	eves := forms.New(nil, s.URL).Open(s.URL+"/oauth/connections?to=notes").Submit("password", eveToken)
	wantText(t, eves.Text(), "does not let you use notes", "nothing for you to connect")
	if len(notes.Requests("/token"))+len(notes.Requests("/mcp")) > 0 {
		t.Fatal("the app was reached")
	}

	wantText(t, connect(s, notes, annLink, annToken, "ann").Text(), "notes is connected")
	wantTools(t, ann, "administer whoami")
	wantTools(t, bob, "notes_sign_in")
	page := connect(s, notes, bobLink, bobToken, "bob")
	wantTools(t, bob, "whoami")
	wantCall(t, ann, "whoami", nil, "ann ann")
	wantCall(t, bob, "whoami", nil, "bob bob")
	if _, err := bob.CallTool(t.Context(), &mcp.CallToolParams{Name: "administer"}); err == nil {
		t.Error("bob has called a tool that only ann is shown")
	}
	wantText(t, s.MustRun("tools", "list"), "administer")

	// No session of his first account serves his second, whoever opened it.
	second := s.Connect(harness.Client{Token: bobToken, Path: path, Revision: harness.Revision2025})
	wantCall(t, second, "whoami", nil, "bob bob")
	page.Submit("end", "notes")
	connect(s, notes, bobLink, bobToken, "robert")
	wantCall(t, bob, "whoami", nil, "robert robert")
	wantCall(t, second, "whoami", nil, "robert robert")

	notes.Expire("robert", true)
	wantCall(t, bob, "whoami", nil, "invalid_grant")
	s.Restart()
	wantCall(t, s.Connect(harness.Client{Token: bobToken}), "whoami", nil, "invalid_grant")
	wantCall(t, s.Connect(harness.Client{Token: annToken}), "whoami", nil, "ann ann")
	wantTools(t, s.Connect(harness.Client{Token: eveToken}), "echo")
	wantText(t, s.MustRun("connections", "list"), "token:ann", "invalid_grant")
}

func TestOneCallersListHidesNoToolFromAnother(t *testing.T) {
	t.Parallel()
	notes, other := newNotes(t), mcp.NewServer(&mcp.Implementation{Name: "other", Version: "1"}, nil)
	other.AddTool(&mcp.Tool{Name: "administer", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "the other app"}}}, nil
	})
	otherURL := harness.Serve(t, harness.Only2025(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return other }, nil)))
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, "") + fmt.Sprintf("  other: {type: mcp, url: %q}\n", otherURL)})
	annToken := s.Token("ann")
	ann, bob := s.Connect(harness.Client{Token: annToken}), s.Connect(harness.Client{Token: s.Token("bob")})
	connect(s, notes, linkIn(t, harness.Call(t, ann, "notes_sign_in", nil)), annToken, "ann")
	wantTools(t, ann, "whoami") // in her account alone, both apps have the other name

	wantCall(t, bob, "administer", nil, "the other app")
	if tools := harness.Tools(t, bob); !slices.Contains(tools, "administer") {
		t.Errorf("bob's tools are %q", tools)
	}
	linkIn(t, harness.Call(t, bob, "whoami", nil))
}

func TestAHeldCallNeedsItsCallersConnectionWhenItIsReleased(t *testing.T) {
	t.Parallel()
	notes := newNotes(t)
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, "") + "approvals: {wait: 1s}\npolicy: {settings: {holds: [{tools: [whoami]}]}}"})
	token := s.Token("bob")
	bob := s.Connect(harness.Client{Token: token})
	link := linkIn(t, harness.Call(t, bob, "notes_sign_in", nil))
	connect(s, notes, link, token, "bob")
	harness.Call(t, bob, "whoami", nil)
	s.MustRun("connections", "end", "token:bob")
	s.MustRun("approvals", "approve", heldCalls(t, s)[0].ID)
	harness.Eventually(t, "the released call's refusal", func() bool {
		return slices.ContainsFunc(s.Audit("call"), func(e harness.Event) bool {
			return e.Text("approval_id") != "" && strings.Contains(e.Text("rules"), "sign-in-needed")
		})
	})

	connect(s, notes, link, token, "bob")
	harness.Eventually(t, "a new hold", func() bool { return harness.Call(t, bob, "whoami", nil).IsError && len(heldCalls(t, s)) > 0 })
	notes.Expire("bob", false)
	s.MustRun("approvals", "approve", heldCalls(t, s)[0].ID)
	harness.Eventually(t, "its answer", func() bool { return strings.Contains(harness.Text(harness.Call(t, bob, "whoami", nil)), "bob bob") })
}

func TestSearchLeadsToTheLinkToo(t *testing.T) {
	t.Parallel()
	notes := newNotes(t)
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, ", search: true")})
	session := s.Connect(harness.Client{})
	wantTools(t, session, "notes_sign_in")
	linkIn(t, harness.Call(t, session, "notes_read", `{"tool":"whoami"}`))
	link := linkIn(t, harness.Call(t, session, "notes_search", `{"query":"whoami"}`))
	wantText(t, connect(s, notes, link, harness.Password, "ann").Text(), "notes is connected", "Everyone who has Postern's password")
	wantTools(t, session, "notes_search notes_read notes_write notes_destroy")
	wantCall(t, session, "notes_search", `{"query":"whoami"}`, "call_with")
	wantCall(t, session, "notes_read", `{"tool":"whoami"}`, "ann ann")
}

func TestAClientsOwnSignInOffersToConnect(t *testing.T) {
	t.Parallel()
	notes := newNotes(t)
	s := harness.Start(t, harness.Options{Config: notesConfig(notes, "")})
	registered := s.Do(http.MethodPost, "/oauth/register", `{"redirect_uris":["app://callback"],"token_endpoint_auth_method":"none"}`, "Content-Type: application/json")
	_, id, _ := strings.Cut(registered.Body, `"client_id":"`)
	id, _, _ = strings.Cut(id, `"`)
	client := oauth2.Config{ClientID: id, RedirectURL: "app://callback", Endpoint: oauth2.Endpoint{AuthURL: s.URL + "/oauth/authorize", TokenURL: s.URL + "/oauth/token"}}
	verifier := oauth2.GenerateVerifier()

	consent := connect(s, notes, client.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier)), harness.Password, "ann")
	wantText(t, consent.Text(), "Allow this app?", "Connected since")
	last := consent.Submit("decision", "allow")
	token, err := client.Exchange(t.Context(), last.Leaves.Query().Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		t.Fatal(err)
	}
	wantCall(t, s.Connect(harness.Client{Token: token.AccessToken}), "whoami", nil, "ann ann")

	// Neither the spent page nor the client itself can change the person's accounts.
	wantText(t, consent.Submit("end", "notes").Text(), "This sign-in is over")
	wantText(t, forms.New(nil, s.URL).Open(s.URL+"/oauth/connections").Submit("password", token.AccessToken).Text(), "does not prove who you are")
	wantText(t, s.MustRun("connections", "list"), "password")
}
