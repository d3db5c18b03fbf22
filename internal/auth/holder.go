package auth

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/policy"
)

// Holder returns whose bearer token that is, or nil if it is none, as the password is not.
func (g *Guard) Holder(ctx context.Context, token, address string) (*policy.Caller, error) {
	pass, err := g.verify(ctx, g.settings.Load(), token, address)
	if pass == nil {
		return nil, err
	}
	return &pass.Caller, err
}

// OutsideToken returns the access token of an outside issuer with which a request was admitted, or "".
func OutsideToken(r *http.Request, caller policy.Caller) string {
	if caller.Via != "oidc" {
		return ""
	}
	token, _ := bearer(r) // it has been admitted
	return token
}
