// Package idp deals with outside identity providers: it verifies their access
// tokens, and signs people in through them.
package idp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
)

const maxDocumentBytes = 512 << 10

// Issuer is one provider. Nothing is fetched until it is needed, so a provider
// that is down does not keep Postern from starting.
type Issuer struct {
	config.Issuer
	*remote
}

// Issuers is the configured providers, in order.
type Issuers []*Issuer

// New returns the configured issuers. Those among previous keep their keys.
func New(configured []config.Issuer, client *fetch.Client, previous Issuers) Issuers {
	issuers := make(Issuers, len(configured))
	for i, c := range configured {
		if old := previous.Find(c.URL); old != nil {
			issuers[i] = &Issuer{c, old.remote}
			continue
		}
		r := &remote{url: c.URL, client: client}
		r.keys = fetch.NewKeySet(r.fetchKeys)
		issuers[i] = &Issuer{c, r}
	}
	return issuers
}

// Find returns the issuer with exactly that URL, or nil.
func (all Issuers) Find(url string) *Issuer {
	for _, issuer := range all {
		if issuer.URL == url {
			return issuer
		}
	}
	return nil
}

// remote is what has been learnt from a provider.
type remote struct {
	url      string
	client   *fetch.Client
	keys     *fetch.KeySet
	metadata atomic.Pointer[metadata]
}

type metadata struct {
	Issuer                string   `json:"issuer"`
	JWKSURI               string   `json:"jwks_uri"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	UserInfoEndpoint      string   `json:"userinfo_endpoint"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported"`
	Claims                []string `json:"claims_supported"`
	Scopes                []string `json:"scopes_supported"`
	Prompts               []string `json:"prompt_values_supported"`
	SendsIss              bool     `json:"authorization_response_iss_parameter_supported"`
}

// fetchKeys discovers anew each time, which keeps the metadata as fresh as the keys.
func (r *remote) fetchKeys(ctx context.Context) ([]byte, error) {
	m, err := r.discover(ctx)
	if err != nil {
		return nil, err
	}
	keys, _, err := r.client.Get(ctx, m.JWKSURI, maxDocumentBytes)
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", m.JWKSURI, err)
	}
	return keys, nil
}

func (r *remote) knownMetadata(ctx context.Context) (*metadata, error) {
	if m := r.metadata.Load(); m != nil {
		return m, nil
	}
	return r.discover(ctx)
}

// discover tries OpenID Connect's URL for metadata, then RFC 8414's, then
// the one that providers use who append RFC 8414's name as OpenID's is.
func (r *remote) discover(ctx context.Context) (*metadata, error) {
	base := strings.TrimSuffix(r.url, "/")
	u, err := url.Parse(base)
	if err != nil {
		return nil, err
	}
	const rfc8414 = "/.well-known/oauth-authorization-server"
	urls := []string{base + "/.well-known/openid-configuration", u.Scheme + "://" + u.Host + rfc8414 + u.EscapedPath()}
	if u.Path != "" {
		urls = append(urls, base+rfc8414)
	}
	var failures []error
	for _, address := range urls {
		text, _, err := r.client.Get(ctx, address, maxDocumentBytes)
		if _, answered := errors.AsType[fetch.StatusError](err); err != nil && !answered {
			return nil, fmt.Errorf("fetching %s: %w", address, err)
		}
		m := &metadata{}
		if err == nil {
			err = json.Unmarshal(text, m)
		}
		if err == nil {
			err = m.check(r.url)
		}
		if err == nil {
			r.metadata.Store(m)
			return m, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", address, err))
	}
	return nil, errors.Join(failures...)
}

func (m *metadata) check(issuer string) error {
	if m.Issuer != issuer {
		return fmt.Errorf("it names the issuer %.200q; auth.issuers must give exactly that, with any trailing slash", m.Issuer)
	}
	if m.JWKSURI == "" {
		return errors.New("it has no jwks_uri")
	}
	scheme, _, _ := strings.Cut(issuer, ":")
	for _, endpoint := range []string{m.JWKSURI, m.AuthorizationEndpoint, m.TokenEndpoint, m.UserInfoEndpoint} {
		if endpoint != "" && !strings.HasPrefix(endpoint, "https://") && !strings.HasPrefix(endpoint, scheme+"://") {
			return fmt.Errorf("%.200q is not an https URL", endpoint)
		}
	}
	return nil
}

func (i *Issuer) isEntra() bool { return strings.HasPrefix(i.URL, "https://login.microsoftonline.") }

// Endpoints says where the provider gives out tokens, and where it publishes its keys.
func (i *Issuer) Endpoints(ctx context.Context) (token, keys string, err error) {
	m, err := i.knownMetadata(ctx)
	if err != nil {
		return "", "", err
	}
	return m.TokenEndpoint, m.JWKSURI, nil
}
