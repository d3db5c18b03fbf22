package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/fetch"
)

const clockSkew = time.Minute

// accessToken is a JWT, decoded and not yet verified.
type accessToken struct {
	signed    *jose.JSONWebSignature
	Issuer    string          `json:"iss"`
	Subject   json.RawMessage `json:"sub"` // a number at some providers
	Audience  jwt.Audience    `json:"aud"`
	Expiry    *date           `json:"exp"`
	NotBefore date            `json:"nbf"`
	Use       string          `json:"token_use"`
	// Each is a string or a list, by provider, as aud is.
	Scope jwt.Audience `json:"scope"`
	Scp   jwt.Audience `json:"scp"`
}

// date is seconds since 1970, which some providers put in quotes.
type date struct{ jwt.NumericDate }

func (d *date) UnmarshalJSON(text []byte) error {
	return d.NumericDate.UnmarshalJSON(bytes.Trim(text, `"`))
}

func (e *exam) checkClaims(context.Context) {
	if !strings.HasPrefix(e.token, "ey") || strings.Count(e.token, ".") < 2 {
		e.step.Status = NotReached
		e.note("the token is no JWT, so only the server can judge it")
		if e.Bearer == "" {
			e.warn(tokenOpaque, "The issuer gave an opaque token.")
		}
		return
	}
	token := &accessToken{}
	e.jwt = token
	var err error
	if token.signed, err = jose.ParseSignedCompact(e.token, fetch.Algorithms); err == nil {
		err = json.Unmarshal(token.signed.UnsafePayloadWithoutVerification(), token)
	}
	if other, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		e.fail(tokenUnsigned, "The token's algorithm is %q, which no published key can verify.", other.Got)
		return
	}
	if err != nil {
		e.fail(tokenMalformed, "The token looks like a JWT and cannot be read: %v.", err)
		return
	}
	e.note("iss %s, sub %s, scope %s", token.Issuer, cmp.Or(strings.Trim(string(token.Subject), `"`), "none"),
		cmp.Or(strings.Join(slices.Concat(token.Scope, token.Scp), " "), "none"))
	switch now := time.Now(); {
	case token.Expiry == nil:
		e.fail(tokenMalformed, "The token has no exp claim.")
	case !now.Before(token.Expiry.Time()):
		e.fail(tokenExpired, "The token expired at %s.", token.Expiry.Time().UTC().Format(time.RFC3339))
	case token.NotBefore.Time().After(now.Add(clockSkew)):
		e.fail(tokenEarly, "The token is not valid before %s.", token.NotBefore.Time().UTC().Format(time.RFC3339))
	}
	if len(e.listed) > 0 && !slices.Contains(e.listed, token.Issuer) {
		e.fail(issuerUnlisted, "The token's iss is %q, and the server lists %q.", token.Issuer, e.listed)
	}
}

func (e *exam) checkAudience(context.Context) {
	if len(e.jwt.Audience) == 0 && e.jwt.Use == "access" {
		e.step.Status = NotReached
		e.note("the token has no audience, as is usual at Cognito, so only the server can judge it")
		return
	}
	wanted := []string{e.resource, e.address()}
	if e.Audience != "" {
		wanted = []string{e.Audience}
	}
	for _, audience := range wanted {
		if oauthex.MatchesResource(e.jwt.Audience, audience) {
			e.note("the token is for %s", audience)
			return
		}
	}
	e.fail(audienceMismatch, "The token is for %q, and not for %s.", []string(e.jwt.Audience), wanted[0])
}
