package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/url"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	sessionCookie = "postern-console"
	sessionLasts  = 12 * time.Hour
	// passwordAdmin is who the audit log names when the admin password was used.
	passwordAdmin = "admin"
)

// session is a row in the store, so that it holds on every replica and across restarts.
type session struct {
	store.Admin
	secret string // the cookie
	role   policy.Role
}

// hash finds the row. With another admin password it finds none, and
// without the cookie it is no help in guessing the password.
func (s *settings) hash(secret string) string {
	return auth.HashSecret(auth.HashSecret(secret) + s.cfg.Auth.AdminPassword)
}

// token is what the session's forms carry.
func (s session) token() string { return auth.HashSecret("form " + s.secret) }

func (s session) approver() approval.Approver {
	return approval.Approver{ID: s.ID, Email: s.Email, Groups: s.Groups, Owner: s.role == policy.Owner}
}

func (s session) sent(form url.Values) bool {
	return subtle.ConstantTimeCompare([]byte(form.Get("csrf")), []byte(s.token())) == 1
}

func (v *visit) startSession(admin store.Admin) error {
	secret := rand.Text()
	if err := v.Store.AddAdminSession(store.WithActor(v.ctx, admin, v.address), v.hash(secret), admin, v.now, v.now.Add(sessionLasts)); err != nil {
		return err
	}
	v.setCookie(sessionCookie, secret, sessionLasts)
	return nil
}

// resumeSession returns store.ErrNotFound for someone who has to sign in.
func (v *visit) resumeSession() error {
	found, err := v.findSession(v.ctx, v.settings, v.cookie(sessionCookie), v.address)
	if err == nil {
		v.session, v.ctx = found, store.WithActor(v.ctx, found.Admin, v.address)
	}
	return err
}

func (c *Console) findSession(ctx context.Context, s *settings, secret, address string) (session, error) {
	if secret == "" {
		return session{}, store.ErrNotFound
	}
	admin, err := c.Store.AdminSession(ctx, s.hash(secret), time.Now())
	if err != nil {
		return session{}, err
	}
	role, err := c.roleOf(ctx, s, admin, address)
	if err == nil && role == policy.NoRole {
		err = store.ErrNotFound
	}
	return session{admin, secret, role}, err
}
