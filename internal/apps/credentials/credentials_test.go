package credentials

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/upstream"
)

// reflector answers with what it was sent.
type reflector func(*http.Request) (status int)

func (f reflector) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	text := fmt.Sprintf("%s|%s|%s|%s", r.URL.RawQuery, r.Header.Get("Authorization"), r.Header.Get("Cookie"), body)
	return &http.Response{StatusCode: f(r), Body: io.NopCloser(strings.NewReader(text)), Request: r}, nil
}

func accepting(*http.Request) int { return http.StatusOK }

func post(t *testing.T, o Options, app reflector, address string) (seen, leftInResponse string) {
	t.Helper()
	p, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader("body"))
	request.Header = http.Header{"Authorization": {"argument"}, "Cookie": {"sid=argument; lang=en"}}
	response, err := p.Transport(app).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body), fmt.Sprint(response.Request.URL, upstream.SecretsOf(response))
}

func TestCredentialsReplaceArgumentsAndStayOnTheOrigin(t *testing.T) {
	o := Options{URL: "https://app.test/api", Keys: Keys{
		Basic: &Basic{Username: "ann", Password: "pw"}, Query: map[string]string{"key": "a&b"}, Headers: map[string]string{"cookie": "sid=own"},
	}}
	seen, left := post(t, o, accepting, "https://app.test/api/x?k%65y=argument&b=1,2")
	if want := "b=1,2&key=a%26b|Basic YW5uOnB3|sid=own; lang=en|body"; seen != want || strings.Contains(left, "a%26b") {
		t.Errorf("the app saw %s, and the response names %s", seen, left)
	}
	for _, other := range []string{"http://app.test/api", "https://app.test:8443/api", "https://other.test/api"} {
		if seen, _ := post(t, o, accepting, other); seen != "|argument|sid=argument; lang=en|body" {
			t.Errorf("%s saw %s", other, seen)
		}
	}
}

func TestARefusedTokenIsReplacedOnce(t *testing.T) {
	var issued atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "token-%d"}`, issued.Add(1))
	}))
	defer issuer.Close()
	o := Options{URL: "https://app.test/", Keys: Keys{OAuth: &OAuth{TokenURL: issuer.URL}}}
	seen, left := post(t, o, func(*http.Request) int { return http.StatusUnauthorized }, o.URL)
	if !strings.Contains(seen, "Bearer token-2") || !strings.HasSuffix(seen, "|body") || !strings.HasSuffix(left, " [token-2]") {
		t.Errorf("the app last saw %s, and the response names %s", seen, left)
	}
}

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
		seen, _ := post(t, Options{URL: c.url, Keys: Keys{OAuth: &OAuth{TokenURL: issuer.URL, Resource: c.resource}}}, accepting, c.url)
		if !strings.Contains(seen, "|Bearer "+c.want+"|") {
			t.Errorf("%v: the app saw %s", c, seen)
		}
	}
}
