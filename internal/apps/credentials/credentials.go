// Package credentials makes the changing credentials that go with each message to an
// upstream: an OAuth access token, and a signed header that says who called.
package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

const (
	callerLife   = time.Minute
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

// CallerHeader is a signed header that tells an upstream who called.
type CallerHeader struct {
	Name   string `yaml:"name"` // defaults to Postern-Caller
	Secret string `yaml:"secret"`
}

const minCallerSecret = 32 // RFC 7518 section 3.2, for HS256

// Check implements [config.Section].
func (h *CallerHeader) Check(at config.Position) {
	if h.Name == "" {
		h.Name = "Postern-Caller"
	}
	config.CheckHeader(h.Name, "", at.Key("name"))
	if len(h.Secret) < minCallerSecret {
		at.Key("secret").Fail("this needs at least %d characters; make one with `openssl rand -hex 32`", minCallerSecret)
	}
}

// Locator returns the function for [mcp.Options.Locate], which adds to the fixed header.
func Locator(name string, fixed mcp.Endpoint, oauth *OAuth, caller *CallerHeader, roots *x509.CertPool) func(context.Context, *upstream.Call) (mcp.Endpoint, error) {
	var tokens *tokenSource
	if oauth != nil {
		tokens = newTokenSource(oauth, fixed.URL, roots)
	}
	return func(_ context.Context, call *upstream.Call) (mcp.Endpoint, error) {
		endpoint := mcp.Endpoint{URL: fixed.URL}
		if call == nil {
			return endpoint, nil
		}
		endpoint.Header = fixed.Header.Clone()
		if tokens != nil {
			token, err := tokens.get()
			if err != nil {
				return endpoint, err
			}
			endpoint.Header.Set("Authorization", "Bearer "+token.AccessToken)
			endpoint.Secrets, endpoint.Expire = []string{token.AccessToken}, func() { tokens.expire(token) }
		}
		if caller != nil {
			signed, err := signCaller(name, caller.Secret, call)
			if err != nil {
				return endpoint, err
			}
			endpoint.Header.Set(caller.Name, signed)
			endpoint.Secrets = append(endpoint.Secrets, signed)
		}
		return endpoint, nil
	}
}

type callerClaims struct {
	jwt.Claims
	CallID     string          `json:"call_id"`
	Email      string          `json:"email,omitempty"`
	ClientID   string          `json:"client_id,omitempty"`
	ClientName string          `json:"client_name,omitempty"`
	Attributes json.RawMessage `json:"attributes,omitempty"`
}

func signCaller(audience, secret string, call *upstream.Call) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(secret)}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}
	now := time.Now()
	payload, err := json.Marshal(callerClaims{
		Claims: jwt.Claims{
			Issuer: "postern", Subject: call.Caller, Audience: jwt.Audience{audience},
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(callerLife)),
		},
		CallID: call.ID, Email: call.Email, ClientID: call.ClientID, ClientName: call.ClientName, Attributes: call.Attributes,
	})
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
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

func (s *tokenSource) get() (*oauth2.Token, error) {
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
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fmt.Errorf("its issuer gave no token (%w). Check token_url under oauth", err)
}
