package clients_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMCPRemoteSignsInAndRefreshes(t *testing.T) {
	remote := harness.NodeTool(t, "mcp-remote")
	d := newDesk(t, nil)
	bridge := d.start(remote, d.endpoint, freePort(t))
	d.allowOpened()
	bridge.ask(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"e2e","version":"0"}}}`)
	bridge.ask(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	bridge.ask(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
	d.forceRefresh()
	result := bridge.ask(`{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"echo","arguments":{"text":"` + echoed + `"}}}`)
	d.wantEchoed(string(result), "oauth", "_")
	d.wantRefreshed()
}

func (d *desk) sdkCalls(handler auth.OAuthHandler, err error) string {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "0"}, nil).
		Connect(d.t.Context(), &mcp.StreamableClientTransport{Endpoint: d.endpoint, OAuthHandler: handler}, nil)
	if err != nil {
		d.t.Fatal(err)
	}
	defer session.Close()
	return harness.Text(harness.Call(d.t, session, "echo", `{"text":"`+echoed+`"}`))
}

func TestTheGoSDKSignsInToOneUpstream(t *testing.T) {
	d := newDesk(t, nil)
	d.endpoint += "/app"
	d.wantEchoed(d.sdkCalls(auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "go-sdk", RedirectURIs: []string{"http://127.0.0.1/callback"}},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			last := forms.New(nil, d.URL).Open(args.URL).Allow(harness.Password)
			if last.Leaves == nil {
				return nil, errors.New(last.Text())
			}
			answer := last.Leaves.Query()
			return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
		},
	})), "oauth", "_")
}

func TestTheGoSDKSignsInAsAnAgent(t *testing.T) {
	d := newDesk(t, nil)
	_, secret, _ := strings.Cut(d.MustRun("client", "create", "nightly"), "client_secret: ")
	d.wantEchoed(d.sdkCalls(extauth.NewClientCredentialsHandler(&extauth.ClientCredentialsHandlerConfig{
		Credentials: &oauthex.ClientCredentials{ClientID: "nightly", ClientSecretAuth: &oauthex.ClientSecretAuth{ClientSecret: secret}},
	})), "client_credentials", "nightly")
}

func TestTheConformanceSuitesAuthorizationScenariosPass(t *testing.T) {
	conformance := harness.NodeTool(t, "conformance")
	d := newDesk(t, map[string]string{claudeDocument: "http://localhost/callback"}) // it expects documents to be advertised
	d.MustRun("client", "create", "conformance", "--public", "--redirect-uri", "http://127.0.0.1/callback")
	suite := d.start(conformance, "authorization", "--url", d.URL, "--client-id", "conformance", "--resource", d.endpoint, "--port", freePort(t), "-o", "results")
	for suite.stdout.Scan() {
		if line := suite.stdout.Text(); strings.HasPrefix(line, d.URL+"/oauth/authorize?") {
			d.allow(line)
			break
		}
	}
	t.Log(suite.finish())
	results, _ := filepath.Glob(filepath.Join(d.home, "results", "*", "checks.json"))
	for _, file := range results {
		checks, _ := os.ReadFile(file)
		if passed := strings.Count(string(checks), `"status": "SUCCESS"`); passed == 0 || passed != strings.Count(string(checks), `"status": "`) {
			t.Errorf("%s", checks)
		}
	}
	if len(results) != 2 {
		t.Errorf("results: %v", results)
	}
}
