package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern-mcp/postern/internal/config"
)

const (
	tokenTimeout = 15 * time.Second
	// A failed sign-in is not repeated for each waiting call.
	retryAfter = time.Second
)

// OAuth signs Postern in to an upstream with client_credentials.
type OAuth struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	Resource     string   `yaml:"resource"` // empty for the upstream's URL; or "off"
}

// Check implements [config.Section].
func (o *OAuth) Check(at config.Position) {
	if u, ok := config.ParseHTTPURL(o.TokenURL, at.Key("token_url")); ok && u.Scheme == "http" && !config.IsLoopback(u.Hostname()) {
		at.Key("token_url").Fail("the secret would cross the network in the clear; use https://")
	}
	if o.ClientID == "" {
		at.Key("client_id").Fail("this is missing; give the id that the upstream's issuer knows Postern by")
	}
	if o.ClientSecret == "" {
		at.Key("client_secret").Fail("this is missing; give it as ${VARIABLE}")
	}
}

// tokenSource differs from oauth2's own in that a token can be given up before its time.
type tokenSource struct {
	config clientcredentials.Config
	client *http.Client

	mu       sync.Mutex
	token    *oauth2.Token
	err      error
	failedAt time.Time
}

func newTokenSource(o *OAuth, appURL string, roots *x509.CertPool) *tokenSource {
	s := &tokenSource{
		config: clientcredentials.Config{ClientID: o.ClientID, ClientSecret: o.ClientSecret, TokenURL: o.TokenURL, Scopes: o.Scopes},
		client: &http.Client{
			Timeout:       tokenTimeout,
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if !strings.EqualFold(o.Resource, "off") {
		s.config.EndpointParams = url.Values{"resource": {cmp.Or(o.Resource, canonical(appURL))}}
	}
	return s
}

// canonical is how a token request names an MCP server. The query stays out, since it may hold a key.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#canonical-server-uri
func canonical(appURL string) string {
	u, err := url.Parse(appURL)
	if err != nil {
		return "" // the configuration's check has refused it
	}
	if u.Path == "/" {
		u.Path = ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host) + u.EscapedPath()
}

func (s *tokenSource) get(*http.Request) (credential, error) {
	token, err := s.current()
	if err != nil {
		return credential{}, err
	}
	c := bearer(token.AccessToken)
	c.answered = func(response *http.Response, again bool) (bool, error) {
		if again || response.StatusCode != http.StatusUnauthorized {
			return false, nil
		}
		s.expire(token)
		return true, nil
	}
	return c, nil
}

func (s *tokenSource) current() (*oauth2.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token.Valid() || time.Since(s.failedAt) < retryAfter {
		return s.token, s.err
	}
	s.token, s.err = s.config.Token(context.WithValue(context.Background(), oauth2.HTTPClient, s.client))
	if s.err != nil {
		s.err, s.failedAt = explain(s.err), time.Now()
	}
	return s.token, s.err
}

func (s *tokenSource) expire(token *oauth2.Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == token {
		s.token = nil
	}
}

// explain leaves out the issuer's body and URL, which may repeat a secret.
func explain(err error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("its issuer refused Postern's sign-in (HTTP %d %.40s). Check client_id, client_secret and scopes under oauth. If it takes no resource parameter, as with Entra ID, set `resource: off`", refused.Response.StatusCode, refused.ErrorCode)
	}
	return fmt.Errorf("its issuer gave no token (%w). Check token_url under oauth", withoutURL(err))
}
