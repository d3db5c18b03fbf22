package oauth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// Credentials names the credentials with which a caller may just have signed in, and
// holds no secret. Of several grants to one client, it names all that are in use.
func (s *Server) Credentials(ctx context.Context, caller policy.Caller) ([]string, error) {
	switch {
	case strings.HasPrefix(caller.ID, "token:"):
		token, err := s.store.LiveToken(ctx, strings.TrimPrefix(caller.ID, "token:"))
		if errors.Is(err, store.ErrNotFound) || err == nil && !token.Expires.IsZero() && token.Expires.Before(time.Now()) {
			return nil, nil
		}
		return []string{token.Hash}, err
	case caller.ID == store.PasswordCaller && caller.Client.ID == "":
		access, err := s.store.Access(ctx)
		if access.Password.Hash == "" {
			return nil, err
		}
		return []string{auth.HashSecret(access.Password.Hash)}, err
	}
	return s.store.GrantsInUse(ctx, caller.ID, caller.Client.ID, time.Now().Add(-2*auth.TouchEvery))
}

// StillValid reports whether a caller could still sign in on that basis. An access
// token may have expired meanwhile: it is the grant or the issuer that counts.
func (s *Server) StillValid(ctx context.Context, caller policy.Caller, basis []string, address string) (valid bool, err error) {
	switch kind, name, _ := strings.Cut(caller.ID, ":"); {
	case kind == "token" || kind == store.PasswordCaller && caller.Client.ID == "":
		now, err := s.Credentials(ctx, caller)
		return len(now) > 0 && slices.Equal(now, basis), err
	case kind == "oidc" && len(basis) == 0 && caller.Via != "oauth":
		valid, err = s.issuerStillAccepts(ctx, caller, name, address)
	case kind == "oidc" || kind == "client" || kind == store.PasswordCaller:
		valid, err = s.grantsStillValid(ctx, basis, address)
	default:
		return true, nil // Postern itself, such as a source
	}
	if _, refused := errors.AsType[*auth.Refusal](err); refused || errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return valid && err == nil, err
}

// Standing says until when a grant works, or else why it does not now, for a call from address.
func (s *Server) Standing(ctx context.Context, g *store.Grant, address string) (until time.Time, shutOut string, err error) {
	if until = s.settings.Load().lapses(g, g.Expires); !time.Now().Before(until) {
		return until, "The sign-in at the provider is too old, or that provider is no longer used.", nil
	}
	err = s.mayEnter(ctx, g, address)
	if refusal, refused := errors.AsType[*auth.Refusal](err); refused {
		return until, refusal.Description, nil
	}
	return until, "", err
}

func (s *Server) issuerStillAccepts(ctx context.Context, caller policy.Caller, name, address string) (bool, error) {
	url, _, _ := strings.Cut(name, "#")
	issuer := s.Issuers().Find(url)
	if issuer == nil || issuer.Audience == "" || len(issuer.Clients) > 0 && !slices.Contains(issuer.Clients, caller.Client.ID) {
		return false, nil
	}
	return true, s.guard.MayEnter(ctx, policy.LoginInput{Kind: auth.KindIssuer, Address: address, Client: caller.Client, Issuer: url, Caller: caller})
}

func (s *Server) grantsStillValid(ctx context.Context, ids []string, address string) (bool, error) {
	now := time.Now()
	for _, id := range ids {
		g, err := s.store.Grant(ctx, id, now)
		if err != nil || !now.Before(s.settings.Load().lapses(&g, g.Expires)) {
			return false, err
		}
		if err := s.mayEnter(ctx, &g, address); err != nil {
			return false, err
		}
	}
	return len(ids) > 0, nil
}
