package oauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	grantCode        = "authorization_code"
	grantRefresh     = "refresh_token"
	grantCredentials = "client_credentials"

	methodNone  = "none"
	methodBasic = "client_secret_basic"
	methodPost  = "client_secret_post"
	methodJWT   = "private_key_jwt"

	secretPrefix = "pcs_"
	// No created client's name can start so, since a name cannot start with _.
	registeredPrefix = "_"
)

var (
	authMethods = []string{methodNone, methodBasic, methodPost, methodJWT}

	errUnknownClient = badClient("unknown-client",
		"This client is not registered here: it was revoked, lapsed unused, or registered with another server. Remove this server from the app and add it again, so that the app registers anew.")
)

// NewClient describes a client that an administrator creates. Without
// RedirectURIs it is an agent, which signs in as itself.
type NewClient struct {
	Name         string
	Rights       store.Rights
	RedirectURIs []string
	Public       bool   // it can keep no secret
	JWKS         []byte // its public keys, in place of a secret
}

// CreateClient stores a client, whose id is its name, and returns its secret if it has one.
func CreateClient(ctx context.Context, s *store.Store, c NewClient) (secret string, err error) {
	if err := errors.Join(auth.CheckName(c.Name), auth.CheckRights(&c.Rights), c.check()); err != nil {
		return "", err
	}
	client := store.Client{ID: c.Name, Origin: store.OriginCreated, Name: c.Name, Rights: c.Rights, Created: time.Now()}
	client.RedirectURIs, client.GrantTypes = c.RedirectURIs, []string{grantCredentials}
	if len(c.RedirectURIs) > 0 {
		client.GrantTypes = []string{grantCode, grantRefresh}
	}
	switch {
	case c.Public:
		client.AuthMethod = methodNone
	case c.JWKS != nil:
		client.AuthMethod, client.JWKS = methodJWT, c.JWKS
	default:
		secret = auth.NewSecret(secretPrefix)
		client.AuthMethod, client.SecretHash = methodBasic, auth.HashSecret(secret)
	}
	err = s.AddClient(ctx, client)
	if errors.Is(err, store.ErrExists) {
		err = fmt.Errorf("there is a client named %s already; choose another name, or run `postern client revoke %[1]s` first", c.Name)
	}
	if err != nil {
		return "", err
	}
	return secret, nil
}

func (c *NewClient) check() error {
	isAgent := len(c.RedirectURIs) == 0
	switch {
	case c.Public && isAgent:
		return errors.New("an agent without a secret or keys would let anyone in; a public client needs a redirect URI")
	case c.Public && c.JWKS != nil:
		return errors.New("a client is public or has keys, not both")
	case !isAgent && len(c.Rights.Groups)+len(c.Rights.Attributes) > 0:
		return errors.New("groups and attributes are for agents; a client with a redirect URI acts as the person who signs in")
	}
	if c.JWKS != nil {
		c.JWKS = bytes.TrimPrefix(c.JWKS, []byte(byteOrderMark))
		if err := checkJWKS(c.JWKS); err != nil {
			return err
		}
	}
	return checkRedirectURIs(c.RedirectURIs)
}

func checkJWKS(text []byte) error {
	var set struct {
		Keys []struct {
			Private string `json:"d"`
			Shared  string `json:"k"`
		} `json:"keys"`
	}
	if len(text) > maxBodyBytes || decodeJSON(text, &set) != nil {
		return fmt.Errorf("the key set is not a JSON Web Key Set of up to %d KiB", maxBodyBytes>>10)
	}
	for _, key := range set.Keys {
		if key.Private+key.Shared != "" {
			return errors.New("the key set has a private key in it; give the public keys only")
		}
	}
	_, err := fetch.ParseKeys(text)
	return err
}

// findClient finds a client of any origin.
func (x *exchange) findClient(id string) (store.Client, error) {
	switch {
	case id == "":
		return store.Client{}, badClient("no-client-id", "The request has no client_id.")
	case strings.Contains(id, "://"):
		return x.documentClient(id)
	}
	client, err := x.store.Client(x.ctx, id, time.Now())
	if errors.Is(err, store.ErrNotFound) {
		return client, errUnknownClient
	}
	return client, err
}

func forPolicy(c *store.Client) policy.Client {
	return policy.Client{ID: c.ID, Name: c.Name}
}

// mostScopes is the most that a client can be granted.
func mostScopes(c *store.Client) []string {
	if c.Origin == store.OriginCreated {
		return c.Scopes
	}
	return auth.AllScopes
}

func mayUse(c *store.Client, grantType string) bool {
	return slices.Contains(c.GrantTypes, grantType)
}
