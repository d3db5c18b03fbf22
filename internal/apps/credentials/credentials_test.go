package credentials

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

func TestTokenRequestsNameTheResource(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = r.ParseForm()
		fmt.Fprintf(w, `{"access_token": "%v"}`, r.PostForm["resource"])
	}))
	defer issuer.Close()
	for _, c := range []struct{ url, resource, want string }{
		{"HTTPS://App.test:8443/MCP?key=hunter2#top", "", "[https://app.test:8443/MCP]"},
		{"https://app.test/", "", "[https://app.test]"},
		{"https://app.test/mcp/", "", "[https://app.test/mcp/]"},
		{"https://app.test/mcp", "urn:app", "[urn:app]"},
		{"https://app.test/mcp", "Off", "[]"},
	} {
		locate := Locator("app", mcp.Endpoint{URL: c.url, Header: http.Header{}}, &OAuth{TokenURL: issuer.URL, Resource: c.resource}, nil, nil)
		endpoint, err := locate(t.Context(), new(upstream.Call))
		if got := endpoint.Header.Get("Authorization"); err != nil || got != "Bearer "+c.want {
			t.Errorf("%v: got %q, %v", c, got, err)
		}
	}
}
