package replicas_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

// signIn takes each step of OAuth on another replica than the step before.
func (f *fleet) signIn() (*oauth2.Config, *oauth2.Token) {
	t, front := f.t, f.balancer
	t.Helper()
	answer := front.Do(http.MethodPost, "/oauth/register", `{"client_name":"App","redirect_uris":["app://callback"],"token_endpoint_auth_method":"none"}`, "Content-Type: application/json")
	var registered struct {
		ID string `json:"client_id"`
	}
	must(t, json.Unmarshal([]byte(answer.Body), &registered))
	client, verifier := &oauth2.Config{
		ClientID: registered.ID, RedirectURL: "app://callback",
		Endpoint: oauth2.Endpoint{AuthURL: front.URL + "/oauth/authorize", TokenURL: front.URL + "/oauth/token", AuthStyle: oauth2.AuthStyleInParams},
	}, oauth2.GenerateVerifier()
	last := forms.New(nil, front.URL).Open(client.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier))).Allow(harness.Password)
	if last.Leaves == nil {
		t.Fatalf("no code: %s", last.Text())
	}
	token, err := client.Exchange(t.Context(), last.Leaves.Query().Get("code"), oauth2.VerifierOption(verifier))
	must(t, err)
	return client, token
}

func signInsAndSessionsWorkOnEither(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{})
	client, first := f.signIn()
	refreshed, err := client.TokenSource(t.Context(), &oauth2.Token{RefreshToken: first.RefreshToken}).Token()
	must(t, err)
	for _, token := range []string{first.AccessToken, refreshed.AccessToken, f.a.Token("ci")} {
		for _, revision := range harness.Revisions {
			session := f.balancer.Connect(harness.Client{Token: token, Revision: revision})
			wantRule(t, session, "echo", "")
			wantRule(t, session, "echo", "")
			session.Close()
		}
	}
	f.wantCalls(12)

	opened := f.a.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}`)
	session := "Mcp-Session-Id: " + opened.Header.Get("Mcp-Session-Id")
	f.a.Post("/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, session)
	f.a.Kill()
	wantText(t, f.b.Post("/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"echo","arguments":{"text":"still here"}}}`, session).Body, `"text":"still here"`)
}

func revocationsReachBoth(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{})
	client, granted := f.signIn()
	for _, step := range []struct {
		command       []string
		token         string
		before, after int
	}{
		{[]string{"token", "revoke", "ci"}, f.b.Token("ci"), http.StatusOK, http.StatusUnauthorized},
		{[]string{"client", "revoke", client.ClientID}, granted.AccessToken, http.StatusOK, http.StatusUnauthorized},
		{[]string{"off"}, harness.Password, http.StatusOK, http.StatusNotFound},
		{[]string{"on"}, harness.Password, http.StatusNotFound, http.StatusOK},
	} {
		for _, s := range f.both() {
			wantStatus(t, ping(s, step.token), step.before)
		}
		f.a.MustRun(step.command...)
		withinTwoSeconds(t, step.command[0]+" to reach both", func() bool {
			return ping(f.a, step.token).Status == step.after && ping(f.b, step.token).Status == step.after
		})
	}
	f.a.Stop()
	f.b.Stop()
	if n := len(f.a.Audit("token_revoked")) + len(f.b.Audit("token_revoked")); n != 1 {
		t.Errorf("the revocation is in the logs %d times", n)
	}
}
