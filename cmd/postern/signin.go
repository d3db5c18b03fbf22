package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/store"
)

const shortPassword = 12

type signInParts struct {
	Store  *store.Store
	Ledger auth.Ledger
	Rules  func() auth.Rules // the policy engine's Current
	Audit  auth.Auditor
	Log    *slog.Logger
}

// signIn is a proxy.SignIn, and the handler of /oauth and /.well-known. Those
// routes and /mcp answer 404 unless Open reports true.
type signIn struct {
	*auth.Guard
	http.Handler
	// Generated is the password, if this start made it. It has to be shown, once.
	Generated string

	stop    context.CancelFunc
	stopped chan struct{}
}

// newSignIn starts sign-in. Close it before the store and the audit log.
func newSignIn(ctx context.Context, cfg *config.Config, parts signInParts) (*signIn, error) {
	guard := auth.NewGuard(auth.Parts{
		Store: parts.Store, Throttle: auth.NewThrottle(parts.Rules, parts.Ledger), Audit: parts.Audit, Log: parts.Log,
	})
	s := &signIn{Guard: guard, Handler: http.NotFoundHandler(), stopped: make(chan struct{})}
	if err := s.Reload(cfg); err != nil {
		return nil, err
	}
	if cfg.File == "" {
		access, err := parts.Store.Access(ctx)
		if err == nil && access.Password.Hash == "" {
			s.Generated, err = auth.GeneratePassword(ctx, parts.Store)
		}
		if err != nil {
			return nil, err
		}
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(s.stopped)
		guard.Maintain(ctx)
	}()
	return s, nil
}

// Reload applies cfg, or returns an error and changes nothing. Calls under way go on.
func (s *signIn) Reload(cfg *config.Config) error {
	// With no file, POSTERN_PASSWORD has to be given only once.
	if password := cfg.Auth.Password; password != "" || cfg.File != "" {
		if err := s.UsePassword(context.Background(), password); err != nil {
			return err
		}
		if password != "" && len(password) < shortPassword {
			s.Log.Warn("the password is short enough to be guessed from many addresses; use a longer one", "at_least", shortPassword)
		}
	}
	s.Configure(auth.Settings{PublicURL: cfg.PublicURL, Scopes: func(store.Access) []string { return auth.AllScopes }})
	return nil
}

// Close ends the background work.
func (s *signIn) Close() error {
	s.stop()
	<-s.stopped
	return nil
}
