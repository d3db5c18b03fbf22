package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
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

	oauth   *oauth.Server
	stop    context.CancelFunc
	stopped chan struct{}
}

// newSignIn starts sign-in. Close it before the store and the audit log.
func newSignIn(ctx context.Context, cfg *config.Config, parts signInParts) (*signIn, error) {
	guard := auth.NewGuard(auth.Parts{
		Store: parts.Store, Throttle: auth.NewThrottle(parts.Rules, parts.Ledger), Audit: parts.Audit, Log: parts.Log,
	})
	server, err := oauth.New(ctx, oauth.Parts{Guard: guard, Strangers: fetch.PublicOnly(), Providers: http.DefaultTransport})
	if err != nil {
		return nil, err
	}
	s := &signIn{Guard: guard, Handler: server, oauth: server, stopped: make(chan struct{})}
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
	ctx := context.Background()
	pinned, err := oauth.ReadPinned(cfg)
	if err != nil {
		return err
	}
	if admin := cfg.Auth.AdminPassword; admin != "" {
		shared, err := s.IsCredential(ctx, admin, cfg.Auth.Password == "")
		if shared {
			err = cfg.Mistake(config.SharedAdminPassword, "auth", "admin_password")
		}
		if err != nil {
			return err
		}
	}
	// With no file, POSTERN_PASSWORD has to be given only once.
	if password := cfg.Auth.Password; password != "" || cfg.File != "" {
		if err := s.UsePassword(ctx, password); err != nil {
			return err
		}
		if password != "" && len(password) < shortPassword {
			s.Log.Warn("the password is short enough to be guessed from many addresses; use a longer one", "at_least", shortPassword)
		}
	}
	s.oauth.Configure(cfg, pinned)
	return nil
}

// Close ends the background work.
func (s *signIn) Close() error {
	s.stop()
	<-s.stopped
	return nil
}
