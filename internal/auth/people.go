package auth

import (
	"context"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// IsPerson reports whether a caller's id is that of someone whom an identity provider names.
func IsPerson(id string) bool { return strings.HasPrefix(id, "oidc:") }

// See adds a caller to the store's people, if it is one.
func (g *Guard) See(ctx context.Context, caller *policy.Caller, now time.Time) error {
	if !IsPerson(caller.ID) {
		return nil
	}
	return g.Store.SeePerson(ctx, store.Person{ID: caller.ID, Email: caller.Email, Groups: caller.Groups}, now)
}
