package console

import (
	"crypto/rand"
	"crypto/subtle"
	"net/url"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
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
}

// hash finds the row. With another admin password it finds none, and
// without the cookie it is no help in guessing the password.
func (v *visit) hash(secret string) string {
	return auth.HashSecret(auth.HashSecret(secret) + v.cfg.Auth.AdminPassword)
}

// token is what the session's forms carry.
func (s session) token() string { return auth.HashSecret("form " + s.secret) }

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
	secret := v.cookie(sessionCookie)
	if secret == "" {
		return store.ErrNotFound
	}
	admin, err := v.Store.AdminSession(v.ctx, v.hash(secret), v.now)
	if err != nil {
		return err
	}
	if admin.Issuer != "" && !v.inAdminGroup(admin) {
		return store.ErrNotFound
	}
	v.session, v.ctx = session{admin, secret}, store.WithActor(v.ctx, admin, v.address)
	return nil
}

func (s *settings) inAdminGroup(admin store.Admin) bool {
	provider := s.providers.Find(admin.Issuer)
	return provider != nil && slices.ContainsFunc(admin.Groups, func(group string) bool {
		return slices.Contains(provider.Login.AdminGroups, group)
	})
}
