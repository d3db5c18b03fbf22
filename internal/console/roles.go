package console

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// The roles that a route can need.
const (
	viewer        = policy.Viewer
	approver      = policy.Approver
	administrator = policy.Administrator
)

// roleOf asks policy what the holder of a session may do now.
func (c *Console) roleOf(ctx context.Context, s *settings, admin store.Admin, address string) (policy.Role, error) {
	in := policy.LoginInput{Kind: kindPassword, Address: address}
	if admin.Issuer != "" {
		provider := s.issuers.Find(admin.Issuer)
		if provider == nil || provider.Login == nil {
			return policy.NoRole, nil
		}
		if blocked, err := c.Store.IsBlocked(ctx, admin.ID, admin.Email); blocked || err != nil {
			return policy.NoRole, err
		}
		in = loginInput(provider.Login.AdminGroups, admin, address)
	}
	return c.Policy.Current().Role(ctx, &in)
}

func loginInput(adminGroups []string, admin store.Admin, address string) policy.LoginInput {
	return policy.LoginInput{Kind: kindPerson, Address: address, Issuer: admin.Issuer, AdminGroups: adminGroups, Caller: policy.Caller{
		ID: admin.ID, Via: "oidc", Subject: admin.Subject, Email: admin.Email, Groups: admin.Groups, Attributes: admin.Attributes,
	}}
}

// may reports whether the visitor has a role, by its name, or a higher one.
func (v *visit) may(name string) bool {
	for role := viewer; role <= v.session.role; role++ {
		if role.String() == name {
			return true
		}
	}
	return false
}

// require refuses a visitor whose role is too low.
func (v *visit) require(role policy.Role) error {
	if v.session.role >= role {
		return nil
	}
	v.Guard.Audit.Refused(v.address, "console: needs-"+role.String())
	return refuse(http.StatusForbidden, "That needs the role %s, and yours is %s. Nothing was changed.", role, v.session.role)
}

// Administrator returns the session that a request to the console's host carries, if it is an administrator's.
// The ticket stands for that session in [Console.StillAdministrator], and opens nothing in the console.
// The error is [store.ErrNotFound] for someone who has to sign in, and [ErrNotAdministrator] for a lower role.
func (c *Console) Administrator(r *http.Request) (admin store.Admin, ticket string, err error) {
	v := c.newVisit(nil, r)
	if admin, err = c.administratorOf(v.ctx, v.cookie(sessionCookie), v.address); err == nil {
		ticket, err = c.box.Seal(ticketPurpose, v.cookie(sessionCookie))
	}
	return admin, ticket, err
}

// StillAdministrator has the errors of [Console.Administrator] once a ticket's
// session has ended for any reason, or its holder has lost the role.
func (c *Console) StillAdministrator(ctx context.Context, ticket, address string) (store.Admin, error) {
	var secret string
	if !c.box.Open(ticketPurpose, ticket, &secret) {
		return store.Admin{}, store.ErrNotFound
	}
	return c.administratorOf(ctx, secret, address)
}

const ticketPurpose = "ticket"

// ErrNotAdministrator says that someone is signed in, as a viewer or an approver.
var ErrNotAdministrator = refuse(http.StatusForbidden, "That needs the role administrator.")

func (c *Console) administratorOf(ctx context.Context, secret, address string) (store.Admin, error) {
	s, err := c.findSession(ctx, c.settings.Load(), secret, address)
	if err == nil && s.role < administrator {
		err = ErrNotAdministrator
	}
	return s.Admin, err
}
