package credentials

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/store"
)

// client is what Postern is at one issuer. Each grant keeps its own, so a new registration ends nobody's connection.
type client struct {
	Issuer    string `json:"issuer,omitempty"`
	TokenURL  string `json:"token_url"`
	RevokeURL string `json:"revoke_url,omitempty"`
	Resource  string `json:"resource,omitempty"`
	ID        string `json:"id"`
	Secret    string `json:"secret,omitempty"` // of a registration; a configured one is not stored
	Basic     bool   `json:"basic,omitzero"`   // the secret goes in the header
}

func (d *discovery) client(id string) client {
	methods := d.TokenEndpointAuthMethodsSupported
	return client{
		Issuer: d.Issuer, TokenURL: d.TokenEndpoint, RevokeURL: d.RevocationEndpoint, Resource: d.resource, ID: id,
		Basic: slices.Contains(methods, "client_secret_basic") && !slices.Contains(methods, "client_secret_post"),
	}
}

// registration is the client with which new sign-ins begin.
type registration struct {
	Issuer      string    `json:"issuer"`
	RedirectURI string    `json:"redirect_uri"`
	ID          string    `json:"id"`
	Secret      string    `json:"secret,omitempty"`
	Method      string    `json:"method,omitempty"`
	Scopes      []string  `json:"scopes,omitempty"` // some issuers give a client no others
	Expires     time.Time `json:"expires,omitzero"`
}

func (i *issuer) redirectURI() string {
	return i.vault.serving.Load().publicURL + CallbackPath + i.name
}

// clientAt returns the configured client, or else a registered one. A metadata document comes
// last, since the issuer has to fetch it, and only the browser would learn that it cannot.
func (i *issuer) clientAt(ctx context.Context, found *discovery, scopes []string, afresh bool) (client, error) {
	known, err := i.stored(ctx)
	if err != nil {
		return client{}, err
	}
	now := registration{Issuer: found.Issuer, RedirectURI: i.redirectURI(), ID: i.keys.ClientID}
	switch {
	case now.ID != "" && known.ID == now.ID && known.Issuer == now.Issuer:
		return found.client(now.ID), nil
	case now.ID != "" && known.ID == now.ID && i.keys.Issuer == "" && i.keys.TokenURL == "":
		return client{}, fmt.Errorf("it now names the issuer %.200q, and client_secret is for %q. If it has moved, set issuer under per_caller", found.Issuer, known.Issuer)
	case now.ID != "":
	case !afresh && known.serves(now, scopes):
		return known.client(found), nil
	default:
		now.Scopes = scopes
		if err := i.register(ctx, found, &now); err != nil && i.canDescribe(found) {
			return found.client(i.vault.serving.Load().publicURL + ClientPath + i.name), nil
		} else if err != nil {
			return client{}, err
		}
	}
	return now.client(found), i.keep(ctx, now)
}

// serves reports whether a registration of Postern's own is as good as a new one.
func (r registration) serves(wanted registration, scopes []string) bool {
	return r.Method != "" && r.Issuer == wanted.Issuer && r.RedirectURI == wanted.RedirectURI &&
		len(without(scopes, r.Scopes)) == 0 && (r.Expires.IsZero() || time.Now().Before(r.Expires))
}

func (r registration) client(found *discovery) client {
	c := found.client(r.ID)
	if c.Secret = r.Secret; r.Method != "" {
		c.Basic = r.Method == "client_secret_basic"
	}
	return c
}

func (i *issuer) canDescribe(found *discovery) bool {
	return found.ClientIDMetadataDocumentSupported && strings.HasPrefix(i.redirectURI(), "https:")
}

// Metadata describes Postern as a client of the app's issuer. It is nil if the app has none that signs people in.
func (a *Accounts) Metadata() *oauthex.ClientRegistrationMetadata {
	if a.keys.OAuth == nil {
		return nil
	}
	return a.issuer.metadata()
}

func (i *issuer) metadata() *oauthex.ClientRegistrationMetadata {
	back, _ := url.Parse(i.redirectURI()) // the configuration's check has parsed the public URL
	m := &oauthex.ClientRegistrationMetadata{
		ClientName: "Postern at " + back.Host, RedirectURIs: []string{back.String()}, ApplicationType: "web",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, TokenEndpointAuthMethod: "none",
	}
	if back.Scheme == "http" {
		m.ApplicationType = "native" // OpenID providers give no web client a redirect to loopback
	}
	return m
}

// byHand is the mend for an issuer at which Postern cannot register itself.
func (i *issuer) byHand(cause string) error {
	return fmt.Errorf("%s. An administrator can register an OAuth app there, with the redirect URI %s, and set its client_id and client_secret under per_caller", cause, i.redirectURI())
}

const noRegistration = "its issuer lets no client register itself"

// register follows RFC 7591, and asks for a secret where the issuer has them.
func (i *issuer) register(ctx context.Context, found *discovery, into *registration) error {
	if found.RegistrationEndpoint == "" {
		return i.byHand(noRegistration)
	}
	wanted := i.metadata()
	wanted.Scope = strings.Join(into.Scopes, " ")
	for _, method := range []string{"client_secret_basic", "client_secret_post"} {
		if slices.Contains(found.TokenEndpointAuthMethodsSupported, method) {
			wanted.TokenEndpointAuthMethod = method
		}
	}
	given, err := oauthex.RegisterClient(ctx, found.RegistrationEndpoint, wanted, i.fetch.HTTP())
	if _, down := errors.AsType[*url.Error](err); down {
		return fmt.Errorf("its issuer cannot be reached (%w). Try again later", withoutURL(err))
	} else if err != nil {
		// The text goes on with the issuer's body, which may hold a new secret.
		cause, _, _ := strings.Cut(err.Error(), "{")
		return i.byHand(fmt.Sprintf("its issuer did not register Postern (%.160s)", strings.TrimSpace(cause)))
	}
	into.ID, into.Secret, into.Expires, into.Method = given.ClientID, given.ClientSecret, given.ClientSecretExpiresAt, given.TokenEndpointAuthMethod
	if into.Method == "" {
		into.Method = wanted.TokenEndpointAuthMethod
	}
	return nil
}

// stored returns the zero value if there is no registration.
func (i *issuer) stored(ctx context.Context) (r registration, err error) {
	sealed, err := i.vault.store.UpstreamClient(ctx, i.name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return r, i.vault.storeFailed(err)
	}
	i.vault.box.Open("client "+i.name, sealed, &r)
	return r, nil
}

func (i *issuer) keep(ctx context.Context, r registration) error {
	sealed, err := i.vault.box.Seal("client "+i.name, r)
	if err == nil {
		err = i.vault.store.PutUpstreamClient(ctx, i.name, sealed)
	}
	if err != nil {
		return i.vault.storeFailed(err)
	}
	return nil
}

// forget drops a registration that the issuer no longer knows, so that the next sign-in makes another.
func (i *issuer) forget(ctx context.Context, id string) {
	if known, _ := i.stored(ctx); known.ID == id {
		_ = i.keep(ctx, registration{}) // a failure is logged, and costs one sign-in that has to be repeated
	}
}
