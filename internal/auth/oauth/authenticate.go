package oauth

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	assertionType  = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	assertionLasts = time.Hour // at most
	clockSkew      = time.Minute
)

// tokenRequest is a request to the token or revocation endpoint, from a client
// that has shown who it is.
type tokenRequest struct {
	*exchange
	form      url.Values
	client    store.Client
	assertion *jwt.Claims // if it sent one
}

func (x *exchange) authenticate() (*tokenRequest, error) {
	form, err := x.readForm()
	if err != nil {
		return nil, err
	}
	t := &tokenRequest{exchange: x, form: form}
	err = t.identify()
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok && refusal.Code == invalidClient {
		x.w.Header().Set("WWW-Authenticate", `Basic realm="postern"`)
	}
	return t, err
}

func (t *tokenRequest) identify() error {
	id, secret, err := t.credentials()
	if err != nil {
		return err
	}
	err = t.guard.Throttle.Count(t.ctx, policy.LoginInput{Kind: auth.KindToken, Address: t.address, Client: policy.Client{ID: id}})
	if err != nil {
		return err
	}
	if t.client, err = t.findClient(id); err != nil {
		return err
	}
	switch assertion := t.form.Get("client_assertion"); {
	case assertion != "":
		return t.checkAssertion(assertion)
	case t.client.AuthMethod == methodNone:
		return nil
	case t.client.AuthMethod == methodJWT:
		return badClient("no-assertion", "This client uses private_key_jwt, so it has to send a client_assertion.")
	case secret == "":
		return badClient("no-secret", "This client has a secret. Send it by HTTP Basic, or as client_secret.")
	}
	right, err := t.guard.Throttle.Guess(t.ctx, auth.KindSecret, t.address, forPolicy(&t.client), func() (bool, error) {
		return subtle.ConstantTimeCompare([]byte(auth.HashSecret(secret)), []byte(t.client.SecretHash)) == 1, nil
	})
	if err == nil && !right {
		return badClient("wrong-secret", "The client secret is wrong.")
	}
	return err
}

// credentials finds the id and secret, wherever the client has put them.
func (t *tokenRequest) credentials() (id, secret string, err error) {
	id, secret = t.form.Get("client_id"), t.form.Get("client_secret")
	if user, password, ok := t.r.BasicAuth(); ok {
		// RFC 6749 section 2.3.1 has them form-encoded, which many clients skip.
		if decoded, err := url.QueryUnescape(user); err == nil {
			user = decoded
		}
		if id != "" && id != user || secret != "" && secret != password {
			return "", "", badRequest(invalidRequest, "two-identities", "The Authorization header and the body name different credentials. Send them once.")
		}
		id, secret = user, password
	}
	if id == "" {
		id = auth.ClaimedIssuer(t.form.Get("client_assertion"))
	}
	if len(id) > maxURLBytes || !isPlainURL(id) {
		return "", "", errUnknownClient
	}
	return id, secret, nil
}

// checkAssertion follows RFC 7523. Its jti is spent later, by spendAssertion.
func (t *tokenRequest) checkAssertion(assertion string) error {
	switch {
	case t.form.Get("client_assertion_type") != assertionType:
		return badClient("bad-assertion", "The client_assertion_type must be %s.", assertionType)
	case t.client.JWKS == nil && t.client.JWKSURI == "":
		return badClient("bad-assertion", "This client has registered no keys, so its client_assertion cannot be verified.")
	}
	cache, err := t.cacheOf(t.client.ID)
	if err != nil {
		return err
	}
	payload, err := t.keysOf(&t.client, cache).VerifySignature(t.ctx, assertion)
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
		return refusal
	}
	if err != nil {
		return badClient("bad-assertion", "The client_assertion cannot be verified: %v.", err)
	}
	var claims jwt.Claims
	now := time.Now()
	ours := []string{t.publicURL, t.publicURL + tokenPath, t.publicURL + revokePath}
	problem := ""
	switch {
	case decodeJSON(payload, &claims) != nil:
		problem = "must have claims of the standard types"
	case claims.Issuer != t.client.ID || claims.Subject != t.client.ID:
		problem = "must have the client_id as its iss and sub"
	case len(claims.Audience) == 0 || slices.ContainsFunc(claims.Audience, func(aud string) bool { return !slices.Contains(ours, strings.TrimSuffix(aud, "/")) }):
		problem = "must have this server, and no other, as its aud: " + t.publicURL
	case claims.ID == "":
		problem = "needs a jti"
	case claims.Expiry == nil || claims.Expiry.Time().After(now.Add(assertionLasts+clockSkew)):
		problem = "needs an exp within the next hour"
	case claims.ValidateWithLeeway(jwt.Expected{Time: now}, clockSkew) != nil:
		problem = "has expired or is not valid yet; check the clocks"
	}
	if problem != "" {
		return badClient("bad-assertion", "The client_assertion %s.", problem)
	}
	t.assertion = &claims
	return nil
}

// spendAssertion is called once the request is known to be about a grant of
// this client, so that strangers, who can register keys, cannot fill the table.
func (t *tokenRequest) spendAssertion() error {
	if t.assertion == nil {
		return nil
	}
	err := t.store.SpendAssertion(t.ctx, auth.HashSecret(t.client.ID+" "+t.assertion.ID), t.assertion.Expiry.Time().Add(2*clockSkew))
	if errors.Is(err, store.ErrSpent) {
		t.w.Header().Set("WWW-Authenticate", `Basic realm="postern"`)
		return badClient("assertion-replayed", "This client_assertion has been used. Sign a new one, with a new jti, for each request.")
	}
	return err
}

// keysOf prefers the keys that a client gave to those that it points to, so a
// pinned document can do without any fetch.
func (s *Server) keysOf(client *store.Client, cache *clientCache) *fetch.KeySet {
	if inline := client.JWKS; inline != nil {
		return fetch.NewKeySet(func(context.Context) ([]byte, error) { return inline, nil })
	}
	address := client.JWKSURI
	keys := fetch.NewKeySet(func(ctx context.Context) ([]byte, error) {
		text, _, err := cache.client.Get(ctx, address, maxBodyBytes)
		if err != nil {
			s.warn("a client's keys could not be fetched; pin its metadata, with the keys as jwks", "jwks_uri", address, "error", err)
			return nil, unfetchable(address, err)
		}
		return text, nil
	})
	if known, ok := cache.keys.Get(address); ok {
		return known
	}
	cache.keys.Add(address, keys)
	return keys
}
