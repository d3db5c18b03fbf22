package percaller_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/giteatest"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

const adminPassword = "another-horse-battery-staple"

// company is a Postern whose people sign in through a provider, before a real Gitea.
type company struct {
	*harness.Server
	t        *testing.T
	provider *issuertest.Issuer
	present  atomic.Value // the name of whoever the provider signs in
	client   oauth2.Config
}

func startCompany(t *testing.T, gitea *giteatest.Gitea) *company {
	c, addr := &company{t: t, provider: issuertest.New("")}, harness.FreeAddr(t)
	c.provider.URL = harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, _ := c.present.Load().(string); r.URL.Path == "/token" {
			c.provider.Person = issuertest.Claims{"sub": name, "email": name + "@example.com", "email_verified": true}
		}
		c.provider.ServeHTTP(w, r)
	}))
	id, secret := gitea.OAuthClient("http://" + addr + "/oauth/callback/git")
	c.Server = harness.Start(t, harness.Options{Addr: addr, Config: fmt.Sprintf(`
auth: {admin_password: %s, issuers: [{url: %q, login: {client_id: postern, client_secret: postern-secret}}]}
policy: {settings: {login: {people: [{emails: ["*@example.com"]}]}}}
upstreams:
  git: {type: openapi, url: %q, document: %q, per_caller: {oauth: {client_id: %q, client_secret: %q}}}
  wiki: {type: openapi, url: %[3]q, routes: {me: {get: /user}}, per_caller: {token: {scheme: token, help: "Make one under Settings, Applications."}}}`,
		adminPassword, c.provider.URL, gitea.API, gitea.Document, id, secret)})
	registered := c.Do(http.MethodPost, "/oauth/register", `{"client_name":"Notes","redirect_uris":["app://callback"],"token_endpoint_auth_method":"none"}`, "Content-Type: application/json")
	_, id, _ = strings.Cut(registered.Body, `"client_id":"`)
	id, _, _ = strings.Cut(id, `"`)
	c.client = oauth2.Config{ClientID: id, RedirectURL: "app://callback", Endpoint: oauth2.Endpoint{AuthURL: c.URL + "/oauth/authorize", TokenURL: c.URL + "/oauth/token"}}
	return c
}

// clientOf signs a person's MCP client in, and passes over the offer to connect.
func (c *company) clientOf(name string) *mcp.ClientSession {
	c.present.Store(name)
	verifier := oauth2.GenerateVerifier()
	last := forms.New(nil, c.URL, c.provider.URL).Open(c.client.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier))).Submit("provider", c.provider.URL).Submit("decision", "allow")
	if last.Leaves == nil {
		c.t.Fatal(last.Text())
	}
	token, err := c.client.Exchange(c.t.Context(), last.Leaves.Query().Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		c.t.Fatal(err)
	}
	return c.Connect(harness.Client{Token: token.AccessToken})
}

func (c *company) open(tab *browser.Tab, address, name string) {
	c.present.Store(name)
	tab.Go(address)
	tab.Follow("button[name=provider]")
}

func allowAtGitea(tab *browser.Tab, name string) {
	tab.Follow("#account-git button[name=connect]")
	tab.Type("#user_name", name)
	tab.Type("#password", giteatest.Password)
	tab.Follow("form[action='/user/login'] button.primary")
	tab.Follow("#authorize-app")
}

func TestTwoPeopleSeeOnlyTheirOwnRepositoriesInGitea(t *testing.T) {
	t.Parallel()
	annsTab, bobsTab, gitea := browser.Open(t), browser.Open(t), giteatest.Start(t)
	gitea.Repository(gitea.User("ann"), "diary")
	gitea.Repository(gitea.User("bob"), "ledger")
	c := startCompany(t, gitea)
	ann, bob := c.clientOf("ann"), c.clientOf("bob")
	const mine = `{"tool":"userCurrentListRepos"}`
	wantCall(t, ann, "git_search", `{"query":"list my repositories"}`, "userCurrentListRepos")
	annsLink := linkIn(t, harness.Call(t, ann, "git_read", mine))

	// Ann sends Bob her link, and he opens it.
	c.open(bobsTab, annsLink, "bob")
	wantText(t, bobsTab.Text("[role=alert]"), "made for another caller")
	bobsTab.Inspect("connections-forwarded")
	// He connects during a sign-in of his own client's.
	c.open(bobsTab, c.client.AuthCodeURL("s", oauth2.S256ChallengeOption(oauth2.GenerateVerifier())), "bob")
	bobsTab.Inspect("connections-consent")
	allowAtGitea(bobsTab, "bob")
	wantText(t, bobsTab.Text("#account-git .state"), "Connected since")
	linkIn(t, harness.Call(t, ann, "git_read", mine))
	if slices.Contains(gitea.Requests(), "GET /api/v1/user/repos") {
		t.Fatal("Gitea was asked for the repositories of someone who has not signed in to it")
	}

	c.open(annsTab, annsLink, "ann")
	annsTab.Inspect("connections")
	allowAtGitea(annsTab, "ann")
	wantText(t, annsTab.Text("#done"), "git is connected")
	annsTab.Inspect("connections-done")
	for _, person := range []struct {
		session    *mcp.ClientSession
		own, other string
	}{{ann, "ann/diary", "bob/ledger"}, {bob, "bob/ledger", "ann/diary"}} {
		if seen := harness.Text(harness.Call(t, person.session, "git_read", `{"tool":"repoSearch"}`)); !strings.Contains(seen, person.own) || strings.Contains(seen, person.other) {
			t.Errorf("the owner of %s sees %s", person.own, seen)
		}
		owner, repo, _ := strings.Cut(person.other, "/")
		wantCall(t, person.session, "git_read", fmt.Sprintf(`{"tool":"repoGet","arguments":{"owner":%q,"repo":%q}}`, owner, repo), "404")
	}

	// An administrator ends his connection, and a block ends hers.
	annsTab.Go(c.URL + "/console/clients")
	annsTab.Type("#password", adminPassword)
	annsTab.Follow("form:has(#password) button")
	annsTab.Inspect("connections-console")
	const end = "#connections button[value$='#bob']"
	annsTab.Press(end)
	annsTab.FollowLive(end)
	linkIn(t, harness.Call(t, bob, "git_read", mine))
	wantCall(t, ann, "git_read", mine, "ann/diary")
	c.MustRun("people", "block", "ann@example.com")
	wantText(t, c.MustRun("connections", "list"), "There are no connections")
}
