package server

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/server/connlimit"
	"github.com/postern-mcp/postern/policy"
)

func (s *Server) openSignIn(ctx context.Context) (err error) {
	// A ledger of its own, so that strangers cannot fill the one that counts calls.
	throttle := auth.NewThrottle(func() auth.Rules { return s.policy.Current() }, ledger.New(s.store))
	s.signIn = auth.NewGuard(auth.Parts{Store: s.store, Throttle: throttle, Audit: s.countedAudit(), Log: s.log})
	if s.vault, err = credentials.OpenVault(ctx, s.store, &s.learned.all.Watched, s.log); err != nil {
		return err
	}
	s.background(s.vault.Maintain)
	s.oauth, err = oauth.New(ctx, oauth.Parts{
		Guard: s.signIn, Strangers: fetch.PublicOnly(), Providers: http.DefaultTransport, Vault: s.vault,
		MayList: func(ctx context.Context, caller policy.Caller, address, upstream string) bool {
			return s.proxy.MayList(ctx, caller, address, upstream) // the proxy opens later
		},
	})
	if err != nil {
		return err
	}
	if err := s.applySignIn(s.cfg); err != nil {
		return err
	}
	s.background(s.signIn.Maintain)
	s.background(s.oauth.Roster().Run)
	return nil
}

// generatePassword gives one to a server that has no file. It shows it at
// once, because it is stored even if a later part fails to open.
func (s *Server) generatePassword(ctx context.Context, show func(string)) error {
	access, err := s.store.Access(ctx)
	if err != nil || s.cfg.File != "" || access.Password.Hash != "" {
		return err
	}
	if show == nil {
		s.log.Warn("no password was generated, because it would be kept in a log; run `postern password reset --data-dir " + s.cfg.DataDir + "`, or set POSTERN_PASSWORD")
		return nil
	}
	password, err := auth.GeneratePassword(ctx, s.store)
	if err == nil {
		show(password)
	}
	return err
}

// applySignIn applies cfg, or returns an error and changes nothing. Calls under way go on.
func (s *Server) applySignIn(cfg *config.Config) error {
	ctx := context.Background()
	pinned, err := oauth.ReadPinned(cfg)
	if err != nil {
		return err
	}
	if admin := cfg.Auth.AdminPassword; admin != "" {
		shared, err := s.signIn.IsCredential(ctx, admin, cfg.Auth.Password == "")
		if shared {
			err = cfg.Mistake(config.SharedAdminPassword, "auth", "admin_password")
		}
		if err != nil {
			return err
		}
	}
	// With no file, POSTERN_PASSWORD has to be given only once.
	if password := cfg.Auth.Password; password != "" || cfg.File != "" {
		if err := s.signIn.UsePassword(ctx, password); err != nil {
			return err
		}
	}
	if err := cfg.WeakPasswords(); err != nil {
		s.log.Warn("a password is weak", "cause", err)
	}
	s.oauth.Configure(cfg, pinned)
	return nil
}

// vouching keeps the connections of those who sign in from being closed to make room, and gives their outside tokens to the vault.
type vouching struct {
	dispatch.SignIn
	vault *credentials.Vault
}

func (v vouching) Admit(w http.ResponseWriter, r *http.Request) (policy.Caller, bool) {
	caller, ok := v.SignIn.Admit(w, r)
	if ok {
		connlimit.Vouch(r, caller.ID)
		v.vault.Brought(caller.ID, auth.OutsideToken(r, caller))
	}
	return caller, ok
}
