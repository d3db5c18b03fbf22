// Package oauth_test signs in to the built binary, with Chromium and with a
// provider that is not ours.
package oauth_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newApp has a tool that writes, beside echo, which reads.
func newApp(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	app.Tool("erase", nil, func(_ context.Context, _ json.RawMessage) string { return "erased" })
	return app
}

// client is an app that people sign in to, built on x/oauth2.
type client struct {
	oauth2.Config
	t        *testing.T
	verifier string
}

func register(t *testing.T, s *harness.Server, name, redirectURI string) *client {
	t.Helper()
	quoted, _ := json.Marshal(name)
	answer := s.Do(http.MethodPost, "/oauth/register", fmt.Sprintf(`{"client_name":%s,"redirect_uris":[%q]}`, quoted, redirectURI), "Content-Type: application/json")
	var got struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	if err := json.Unmarshal([]byte(answer.Body), &got); err != nil || answer.Status != http.StatusCreated {
		t.Fatalf("registering: %d %s", answer.Status, answer.Body)
	}
	return &client{t: t, verifier: oauth2.GenerateVerifier(), Config: oauth2.Config{
		ClientID: got.ID, ClientSecret: got.Secret, RedirectURL: redirectURI,
		Endpoint: oauth2.Endpoint{AuthURL: s.URL + "/oauth/authorize", TokenURL: s.URL + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader},
	}}
}

func (c *client) startURL(options ...oauth2.AuthCodeOption) string {
	return c.AuthCodeURL("s1", append(options, oauth2.S256ChallengeOption(c.verifier))...)
}

func (c *client) exchange(code string, options ...oauth2.AuthCodeOption) *oauth2.Token {
	c.t.Helper()
	token, err := c.Exchange(c.t.Context(), code, append(options, oauth2.VerifierOption(c.verifier))...)
	if err != nil {
		c.t.Fatal(err)
	}
	return token
}

func (c *client) finish(last *forms.Page, options ...oauth2.AuthCodeOption) *oauth2.Token {
	c.t.Helper()
	if last.Leaves == nil || !last.Leaves.Query().Has("code") {
		c.t.Fatalf("no code: %v %s", last.Leaves, last.Text())
	}
	return c.exchange(last.Leaves.Query().Get("code"), options...)
}

func (c *client) refresh(token *oauth2.Token) (*oauth2.Token, error) {
	return c.TokenSource(c.t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
}

// unvisited is a redirect URI at which the test's browser stops.
const unvisited = "app://callback"

func echoes(t *testing.T, s *harness.Server, token string) {
	t.Helper()
	session := s.Connect(harness.Client{Token: token})
	defer session.Close()
	if got := harness.Text(harness.Call(t, session, "echo", `{"text":"hi"}`)); got != "hi" {
		t.Fatalf("echo returned %q", got)
	}
}

func callWith(s *harness.Server, token string) harness.Response {
	return s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Authorization: Bearer "+token)
}

func waitRefused(t *testing.T, s *harness.Server, token string, status int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the status ", status), func() bool { return callWith(s, token).Status == status })
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %s", part, text)
		}
	}
}
