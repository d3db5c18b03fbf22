package auth

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// IsPerson reports whether a caller's id is that of someone whom an identity provider names.
func IsPerson(id string) bool { return strings.HasPrefix(id, "oidc:") }

var errBlocked = &Refusal{Status: http.StatusForbidden, Code: "access_denied", Reason: "blocked", Description: "An administrator has blocked this account."}

// MayEnter refuses a person who is blocked, or whom policy keeps out.
func (g *Guard) MayEnter(ctx context.Context, in policy.LoginInput) error {
	blocked, err := g.Store.IsBlocked(ctx, in.Caller.ID, in.Caller.Email)
	if err != nil {
		return err
	}
	if blocked {
		return cmp.Or[error](g.noteBlocked(ctx, &in.Caller), errBlocked)
	}
	return g.Throttle.Ask(ctx, in)
}

// noteBlocked records an account that only its address keeps out, so that it stays out with another address or none.
func (g *Guard) noteBlocked(ctx context.Context, caller *policy.Caller) error {
	if known, err := g.Store.IsBlocked(ctx, caller.ID, ""); known || err != nil {
		return err
	}
	return g.See(ctx, caller, time.Now())
}

// See adds a caller to the store's people, if it is one.
func (g *Guard) See(ctx context.Context, caller *policy.Caller, now time.Time) error {
	if !IsPerson(caller.ID) {
		return nil
	}
	return g.Store.SeePerson(ctx, store.Person{ID: caller.ID, Email: caller.Email, Groups: caller.Groups}, now)
}
