package credentials

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

var anySignature = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

// subjectOf returns an outside token of the caller's that can be exchanged now, or "". The one that was last
// exchanged serves a held call that is released after a restart, or on another replica. Both were verified when they came.
func (a *Accounts) subjectOf(caller string, last grant) string {
	if a.keys.Exchange == nil {
		return ""
	}
	brought, _ := a.vault.brought.Peek(caller)
	for _, token := range []string{brought, last.Subject} {
		var claims jwt.Claims
		if parsed, err := jwt.ParseSigned(token, anySignature); err == nil && parsed.UnsafeClaimsWithoutVerification(&claims) == nil &&
			sameIssuer(claims.Issuer, a.keys.Exchange.Issuer) && time.Now().Before(claims.Expiry.Time()) {
			return token
		}
	}
	return ""
}

func (a *Accounts) firstExchange(ctx context.Context, caller, email string) (connection, error) {
	g, err := a.exchange(ctx, a.subjectOf(caller, grant{}))
	if refused, ok := errors.AsType[*grantRefused](err); ok {
		return connection{}, fmt.Errorf("its issuer would not exchange this caller's token (%s). That token needs the client %q in its audience, "+
			"and the client must be allowed to exchange it for the audience and scopes under per_caller", refused.code, a.keys.Exchange.ClientID)
	} else if err != nil {
		return connection{}, err
	}
	return a.put(ctx, caller, email, g)
}

// exchange follows https://www.rfc-editor.org/rfc/rfc8693 or
// https://learn.microsoft.com/en-us/entra/identity-platform/v2-oauth2-on-behalf-of-flow
func (a *Accounts) exchange(ctx context.Context, subject string) (grant, error) {
	found, err := a.issuer.discover(ctx)
	if err != nil {
		return grant{}, err
	}
	const accessToken = "urn:ietf:params:oauth:token-type:access_token"
	keys := a.keys.Exchange
	form := url.Values{
		"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token": {subject}, "subject_token_type": {accessToken}, "requested_token_type": {accessToken},
	}
	if keys.Grant == onBehalfOf {
		form = url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {subject}, "requested_token_use": {"on_behalf_of"}}
	}
	if keys.Audience != "" {
		form.Set("audience", keys.Audience)
	}
	if len(keys.Scopes) > 0 {
		form.Set("scope", strings.Join(keys.Scopes, " "))
	}
	g, err := a.issuer.redeem(ctx, found.client(keys.ClientID), form)
	if err == nil && g.Access == subject {
		err = errors.New("its issuer gave back the caller's own token, which goes to no app. Set audience under per_caller")
	}
	g.Subject = subject
	return g, err
}
