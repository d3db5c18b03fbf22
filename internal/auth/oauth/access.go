package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	accessLasts = time.Hour
	accessType  = "at+jwt"
	agentPrefix = "client:"
)

// accessClaims follows RFC 9068. Who the caller is comes from the grant.
type accessClaims struct {
	jwt.Claims
	ClientID string `json:"client_id"`
	Scope    string `json:"scope"`
	Grant    string `json:"sid"`
}

var (
	errNotOurs    = auth.InvalidToken("bad-signature", "The token is not signed by a key that this server uses now. Refresh it, or sign in again.")
	errExpired    = auth.InvalidToken("token-expired", "The token has expired. Refresh it, or sign in again.")
	errGrantEnded = auth.InvalidToken("grant-ended", "The sign-in behind this token was revoked or has lapsed. Sign in again.")
)

func (x *exchange) signAccessToken(g *store.Grant, scopes []string, now, expires time.Time) (string, error) {
	set, err := x.keys(x.ctx)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: set.Keys[0]}, new(jose.SignerOptions).WithType(accessType))
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(accessClaims{
		Claims: jwt.Claims{
			Issuer: x.publicURL, Subject: g.Caller, Audience: jwt.Audience{x.publicURL + g.Resource},
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(expires), ID: rand.Text(),
		},
		ClientID: g.ClientID, Scope: strings.Join(scopes, " "), Grant: g.ID,
	}).Serialize()
}

// openAccessToken returns the claims of a token that we signed, expired or not.
func (s *Server) openAccessToken(ctx context.Context, token string) (*accessClaims, error) {
	signed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil || signed.Headers[0].ExtraHeaders[jose.HeaderType] != accessType {
		return nil, errNotOurs
	}
	set, err := s.keys(ctx)
	if err != nil {
		return nil, err
	}
	var claims accessClaims
	if keys := set.Key(signed.Headers[0].KeyID); len(keys) == 0 || signed.Claims(keys[0].Public(), &claims) != nil {
		return nil, errNotOurs
	}
	return &claims, nil
}

// verifier is the auth.Verifier of our own access tokens.
type verifier struct {
	*Server
	*settings
}

func (v verifier) Verify(ctx context.Context, token, address string) (*auth.Pass, error) {
	if auth.ClaimedIssuer(token) != v.publicURL {
		return nil, nil
	}
	claims, err := v.openAccessToken(ctx, token)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	if !now.Before(claims.Expiry.Time()) {
		return nil, errExpired
	}
	g, err := v.store.Grant(ctx, claims.Grant, now)
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && !now.Before(v.lapses(&g, g.Expires)):
		return nil, errGrantEnded
	case err != nil:
		return nil, err
	}
	g.Scopes = grantable(claims.Scope, g.Scopes)
	if err := v.mayEnter(ctx, &g, address); err != nil {
		return nil, err
	}
	if now.Sub(g.Used) >= auth.TouchEvery {
		g.Address = address
		if err := v.store.TouchGrant(ctx, g, now); err != nil {
			return nil, err
		}
	}
	return &auth.Pass{Caller: callerOf(&g), Paths: []string{g.Resource}, Expires: v.lapses(&g, claims.Expiry.Time())}, nil
}

// lapses is wanted, or sooner if the person's sign-in at their provider ends
// sooner. It is in the past once that provider is no longer configured.
func (s *settings) lapses(g *store.Grant, wanted time.Time) time.Time {
	if g.Issuer == "" {
		return wanted
	}
	end := g.Created
	if issuer := s.logins().Find(g.Issuer); issuer != nil {
		end = end.Add(issuer.Login.Lasts)
	}
	if end.Before(wanted) {
		return end
	}
	return wanted
}

// mayEnter refuses a person from a provider who is blocked, or whom policy keeps out.
func (s *Server) mayEnter(ctx context.Context, g *store.Grant, address string) error {
	if g.Issuer == "" {
		return nil
	}
	caller := callerOf(g)
	return s.guard.MayEnter(ctx, policy.LoginInput{Kind: auth.KindPerson, Address: address, Client: caller.Client, Issuer: g.Issuer, Caller: caller})
}

func callerOf(g *store.Grant) policy.Caller {
	return policy.Caller{
		ID: g.Caller, Via: viaOf(g), Subject: g.Subject, Email: idp.TrustedEmail(g.Issuer, g.Email, g.Attributes),
		Groups: g.Groups, Scopes: g.Scopes, Attributes: g.Attributes, Client: policy.Client{ID: g.ClientID, Name: g.ClientName},
	}
}

func viaOf(g *store.Grant) string {
	if strings.HasPrefix(g.Caller, agentPrefix) {
		return grantCredentials
	}
	return "oauth"
}
