package idp

import (
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/fetch"
)

// tokenKind is what an issuer made a JWT for. It matters where the audience is
// also a client's id, as at Entra and Authentik: ID tokens then have it too.
type tokenKind int

const (
	accessToken tokenKind = iota
	idToken
	logoutToken
)

// kindOf goes by the token's label. Few providers give one, so it then goes by
// the claims. What could be either is an ID token.
func (i *Issuer) kindOf(token string, c claims) tokenKind {
	var label string
	if signed, err := jose.ParseSignedCompact(token, fetch.Algorithms); err == nil {
		label, _ = signed.Signatures[0].Header.ExtraHeaders[jose.HeaderType].(string)
	}
	for _, label := range []string{label, c.text("typ", "token_use")} {
		switch strings.TrimPrefix(strings.ToLower(label), "application/") {
		case "at+jwt", "bearer", "access":
			return accessToken
		case "id", "id_token+jwt":
			return idToken
		case "logout+jwt":
			return logoutToken
		}
	}
	switch {
	case c.find("events.http://schemas.openid.net/event/backchannel-logout") != nil:
		return logoutToken
	case c.text("c_hash") == "" && i.hasAccessClaims(c):
		return accessToken
	}
	return idToken
}

func (i *Issuer) hasAccessClaims(c claims) bool {
	// An ID token's audience is the client that asked for it:
	// https://openid.net/specs/openid-connect-core-1_0.html#IDToken
	client, scoped := c.client(), len(c.scopes()) > 0
	forAnAPI := client != i.Audience && (client != "" || strings.Contains(i.Audience, "://") && !slices.Contains(i.Clients, i.Audience))
	if c.text("nonce", "at_hash") == "" {
		return forAnAPI || scoped || i.isAuthentikAccess(c)
	}
	// Some providers copy these into access tokens, so it takes two signs to outweigh them.
	// AD FS puts scp and appid in its ID tokens, so appid is none.
	return scoped && (forAnAPI || c.text("azp", "client_id") != "") || i.isAuthentikAccess(c)
}

// Authentik's access token is its ID token, with azp and uid added.
func (i *Issuer) isAuthentikAccess(c claims) bool {
	isAuthentik := strings.HasPrefix(c.text("acr"), "goauthentik.io/") || strings.Contains(i.URL, "/application/o/")
	return isAuthentik && c.text("azp") != "" && c.text("uid") != ""
}
