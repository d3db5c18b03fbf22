package oauth

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	refreshPrefix = "prt_"
	refreshLasts  = 30 * 24 * time.Hour
)

// refreshClaims is sealed in a refresh token. The store keeps only the hashes
// of those that still work, and this is how an old one is known for ours.
type refreshClaims struct {
	Grant   string `json:"g"`
	Expires int64  `json:"e"`
}

var errBadRefreshToken = badRequest(invalidGrant, "bad-refresh-token", "The refresh token is unknown, has expired or was revoked. Sign in again.")

// newRefreshToken also makes g last as long as the token.
func (t *tokenRequest) newRefreshToken(g *store.Grant, now time.Time) (string, error) {
	g.Expires = t.lapses(g, now.Add(refreshLasts))
	sealed, err := t.box.Seal(refreshPrefix, refreshClaims{g.ID, g.Expires.Unix()})
	return refreshPrefix + sealed, err
}

func (t *tokenRequest) openRefreshToken(token string) (claims refreshClaims, ok bool) {
	sealed, ok := strings.CutPrefix(token, refreshPrefix)
	ok = ok && t.box.Open(refreshPrefix, sealed, &claims)
	return claims, ok
}

func (t *tokenRequest) refresh() error {
	old, now := t.form.Get("refresh_token"), time.Now()
	if old == "" {
		return badRequest(invalidRequest, "no-refresh-token", "The request has no refresh_token.")
	}
	claims, ok := t.openRefreshToken(old)
	if !ok || now.Unix() >= claims.Expires {
		return errBadRefreshToken
	}
	g, err := t.store.Grant(t.ctx, claims.Grant, now)
	if errors.Is(err, store.ErrNotFound) || err == nil && g.ClientID != t.client.ID {
		return errBadRefreshToken
	}
	if err != nil {
		return err
	}
	if err := t.checkGrant(&g, now); err != nil {
		return err
	}
	g.Used = now
	next, err := t.newRefreshToken(&g, now)
	if err != nil {
		return err
	}
	err = t.store.RefreshGrant(t.ctx, g, auth.HashSecret(old), auth.HashSecret(next), t.grace)
	if errors.Is(err, store.ErrSpent) {
		return t.endStolen(&g, "refresh-token-reused",
			"The refresh token was used before, longer ago than auth.refresh_grace, so this sign-in is revoked. Sign in again.")
	}
	if err != nil {
		return err
	}
	return t.issue(&g, grantable(t.form.Get("scope"), g.Scopes), next)
}

// revoke follows RFC 7009. Either kind of token ends its whole grant, and one
// that is unknown or another client's is answered like any other.
func (x *exchange) revoke() error {
	t, err := x.authenticate()
	if err != nil {
		return err
	}
	token := t.form.Get("token")
	if token == "" {
		return badRequest(invalidRequest, "no-token", "The request has no token.")
	}
	g, err := t.grantOf(token)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err == nil && g.ClientID == t.client.ID {
		if err := t.spendAssertion(); err != nil {
			return err
		}
		if err := t.endGrant(g.ID, "revoked-by-client"); err != nil {
			return err
		}
	}
	return x.writeJSON(http.StatusOK, struct{}{})
}

func (t *tokenRequest) grantOf(token string) (store.Grant, error) {
	if claims, ok := t.openRefreshToken(token); ok {
		return t.store.Grant(t.ctx, claims.Grant, time.Now())
	}
	claims, err := t.openAccessToken(t.ctx, token)
	if errors.Is(err, errNotOurs) {
		err = store.ErrNotFound
	}
	if err != nil {
		return store.Grant{}, err
	}
	return t.store.Grant(t.ctx, claims.Grant, time.Now())
}

func (t *tokenRequest) endGrant(id, reason string) error {
	defer t.guard.Recheck()
	// A thief must not be able to save the grant by hanging up.
	if err := t.store.EndGrant(context.WithoutCancel(t.ctx), id, reason, t.address); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
