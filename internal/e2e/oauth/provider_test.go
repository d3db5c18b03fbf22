package oauth_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
	"github.com/postern-mcp/postern/internal/store"
)

// startProvider runs npm's oidc-provider, and returns its issuer URL.
func startProvider(t *testing.T, postern string) string {
	t.Helper()
	node := exec.CommandContext(t.Context(), harness.Need(t, "node"), "testdata/provider.mjs", harness.NodeModules(t), postern)
	var log strings.Builder
	node.Env, node.Stderr = []string{}, &log
	_, err := node.StdinPipe()
	out, _ := node.StdoutPipe()
	if err != nil || node.Start() != nil {
		t.Fatal("node did not start")
	}
	t.Cleanup(func() { _ = node.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if issuer, ok := strings.CutPrefix(lines.Text(), "issuer "); ok {
			return issuer
		}
	}
	t.Fatalf("oidc-provider ended: %v\n%s", node.Wait(), &log)
	return ""
}

// atProvider goes through oidc-provider's own login and consent pages.
func atProvider(login *forms.Page, person string) *forms.Page {
	return login.Submit("login", person, "password", "any").Submit("prompt", "consent")
}

func TestPeopleSignInThroughOIDCProvider(t *testing.T) {
	t.Parallel()
	app, addr := newApp(t), harness.FreeAddr(t)
	issuer := startProvider(t, "http://"+addr)
	config := app.Config() + fmt.Sprintf("auth: {issuers: [{url: %q, login: {client_id: postern, client_secret: postern-secret}}]}\n", issuer)
	s := harness.Start(t, harness.Options{Addr: addr, Config: config})
	c := register(t, s, "Notes", unvisited)
	signIn := func(person string) *forms.Page {
		return atProvider(forms.New(nil, s.URL, issuer).Open(c.startURL()).Submit("provider", issuer), person)
	}
	wantText(t, signIn("ann").Text(), "ann@example.com", "may not sign in here")

	s.WriteConfig(config + "policy: {settings: {login: {people: [{groups: [staff]}]}}}")
	s.Reload()
	wantText(t, signIn("bob").Text(), "bob@example.com", "may not sign in here")
	token := c.finish(signIn("ann").Submit("decision", "allow"))
	echoes(t, s, token.AccessToken)
	if call := s.WaitAudit("sign_in", 1)[0]; call.Text("caller") != "oidc:"+issuer+"#ann" || call.Text("email") != "ann@example.com" {
		t.Errorf("audited as %v", call)
	}

	s.WriteConfig(config)
	s.Reload()
	waitRefused(t, s, token.AccessToken, http.StatusForbidden)
	if _, err := c.refresh(token); err == nil || len(app.Calls()) != 1 {
		t.Errorf("refresh: %v; the app saw %v", err, app.Calls())
	}
	if strings.Contains(s.Log(), "postern-secret") {
		t.Error("the client secret is in the log")
	}
}

func TestSomeoneRemovedAtOIDCProviderLosesAccess(t *testing.T) {
	t.Parallel()
	app, addr := newApp(t), harness.FreeAddr(t)
	issuer := startProvider(t, "http://"+addr)
	s := harness.Start(t, harness.Options{Addr: addr, Config: app.Config() + fmt.Sprintf(
		"auth: {issuers: [{url: %q, login: {client_id: postern, client_secret: postern-secret}}]}\npolicy: {settings: {login: {people: [{groups: [staff]}]}}}", issuer)})
	c, tokens := register(t, s, "Notes", unvisited), map[string]string{}
	for _, person := range []string{"ann", "cat", "dan"} {
		login := forms.New(nil, s.URL, issuer).Open(c.startURL()).Submit("provider", issuer)
		tokens[person] = c.finish(atProvider(login, person).Submit("decision", "allow")).AccessToken
		echoes(t, s, tokens[person])
	}
	forms.New(nil, issuer).Open(issuer + "/remove/cat")
	forms.New(nil, issuer).Open(issuer + "/regroup/dan")

	// In place of waiting 20 minutes.
	s.Stop()
	state, err := store.Open(t.Context(), s.DataDir)
	if err != nil {
		t.Fatal(err)
	}
	due, err := state.TakeDueProviderTokens(t.Context(), time.Now().Add(time.Hour), time.Now(), time.Time{}, 10)
	if state.Close(); len(due) != 3 {
		t.Fatalf("%d people can be asked about: %v", len(due), err)
	}
	s.Start()

	waitRefused(t, s, tokens["cat"], http.StatusUnauthorized)
	waitRefused(t, s, tokens["dan"], http.StatusForbidden)
	echoes(t, s, tokens["ann"])
	if ended := s.WaitAudit("person_signed_out", 1); len(ended) != 1 || ended[0].Text("email") != "cat@example.com" {
		t.Errorf("signed out: %v", ended)
	}
}

func TestOIDCProvidersAccessTokensAreAccepted(t *testing.T) {
	t.Parallel()
	app, addr := newApp(t), harness.FreeAddr(t)
	resource := "http://" + addr + "/mcp"
	issuer, other := startProvider(t, "http://"+addr), issuertest.New("")
	other.URL = harness.Serve(t, other)
	s := harness.Start(t, harness.Options{
		Addr:   addr,
		Config: app.Config() + fmt.Sprintf("auth: {issuers: [{url: %q, audience: %q}, {url: %q, audience: %[2]q}]}\n", issuer, resource, other.URL),
		Files: map[string]string{"policy/staff.rego": `package postern.request

deny contains {"rule": "staff", "message": concat(" ", [input.caller.subject, input.caller.email, input.caller.client.id])} if {
	input.action.name == "erase"
	not "staff" in input.caller.groups
}`},
	})
	wantText(t, s.Do(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "").Body, `"authorization_servers":["`+issuer)

	agentToken := func(id, audience, scope string) string {
		t.Helper()
		agent := clientcredentials.Config{
			ClientID: id, ClientSecret: "agent-secret", TokenURL: issuer + "/token", Scopes: []string{scope}, EndpointParams: url.Values{"resource": {audience}},
		}
		token, err := agent.Token(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return token.AccessToken
	}
	personToken := func(person string) *oauth2.Token {
		c := &client{t: t, verifier: oauth2.GenerateVerifier(), Config: oauth2.Config{
			ClientID: "app", ClientSecret: "app-secret", RedirectURL: "https://app.example/callback", Scopes: []string{"openid", "mcp:write"},
			Endpoint: oauth2.Endpoint{AuthURL: issuer + "/auth", TokenURL: issuer + "/token"},
		}}
		forUs := oauth2.SetAuthURLParam("resource", resource)
		return c.finish(atProvider(forms.New(nil, issuer).Open(c.startURL(forUs)), person), forUs)
	}
	erase := func(token string) string {
		return harness.Text(harness.Call(t, s.Connect(harness.Client{Token: token}), "erase", nil))
	}
	brief, reader, ann := agentToken("brief", resource, "mcp:read"), agentToken("agent", resource, "mcp:read"), personToken("ann")
	echoes(t, s, reader)
	wantText(t, erase(ann.AccessToken), "erased")
	wantText(t, erase(personToken("bob").AccessToken), "bob bob@example.com app")
	wantText(t, erase(reader), "mcp:write")

	waitRefused(t, s, brief, http.StatusUnauthorized)
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(reader, ".")[1] + "."
	idToken := ann.Extra("id_token").(string)
	refused := func(token, cause string) {
		t.Helper()
		if got := callWith(s, token); got.Status != http.StatusUnauthorized || !strings.Contains(got.Body, cause) {
			t.Errorf("want %q; got %d %s", cause, got.Status, got.Body)
		}
	}
	refused(brief, "expired")
	refused(unsigned, "not a JWT signed with")
	refused(agentToken("agent", "https://other.example/mcp", "mcp:read"), "aud does not include")
	refused(other.Token(issuertest.Claims{"iss": issuer, "aud": resource, "scope": "mcp:read"}), "no published key matches")
	refused(idToken, "The token's aud")
	echoes(t, s, other.Token(issuertest.Claims{"aud": resource, "scope": "mcp:read"}))

	// Even where the audience is the client's own id, an ID token is told apart.
	s.WriteConfig(app.Config() + fmt.Sprintf("auth: {issuers: [{url: %q, audience: app}]}\n", issuer))
	s.Reload()
	refused(idToken, "ID token")
	if calls := app.Calls(); len(calls) != 3 {
		t.Errorf("the app saw %v", calls)
	}
}
