package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/policybundle"
	"github.com/postern-mcp/postern/policy"
)

// bundleOf is [policy.Options.Bundle] for a command.
func bundleOf(cfg *config.Config) func() (*policy.Bundle, error) {
	if cfg.Policy.Bundle == nil {
		return nil
	}
	return sync.OnceValues(func() (*policy.Bundle, error) {
		feed, err := policybundle.Open(cfg)
		if err != nil {
			return nil, err
		}
		return feed.Peek(context.Background())
	})
}

// openWithBundle loads the policy with the newest bundle that it can. Without one, the server does not start.
func (s *Server) openWithBundle(ctx context.Context) (err error) {
	if s.bundle, err = policybundle.Open(s.cfg); err != nil {
		return err
	}
	return s.bundle.Start(ctx, func(b *policy.Bundle) (err error) {
		s.policy, err = LoadPolicyWith(s.cfg, b.Itself)
		return err
	})
}

// pollBundle comes after the audit log has locked the data directory.
func (s *Server) pollBundle(context.Context) error {
	if s.bundle == nil {
		return nil
	}
	trouble := errors.Join(s.bundle.Trouble(), s.bundle.Save())
	s.recordReload("bundle", s.policy.Current(), trouble)
	ticker := time.NewTicker(s.cfg.Policy.Bundle.Every)
	s.pollNow = make(chan struct{}, 1)
	s.background(func(ctx context.Context) {
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			case <-s.pollNow:
			}
			trouble = s.pollOnce(ctx, trouble)
		}
	})
	return nil
}

// pollOnce records a new bundle, and trouble when it begins, changes or ends.
func (s *Server) pollOnce(ctx context.Context, before error) error {
	taken := false
	err := s.bundle.Poll(ctx, func(b *policy.Bundle) error {
		_, err := s.policy.UseBundle(b)
		taken = err == nil
		return err
	})
	if taken || ctx.Err() == nil && fmt.Sprint(err) != fmt.Sprint(before) {
		s.recordReload("bundle", s.policy.Current(), err)
	}
	return err
}

// askForBundle does not wait for the next interval, since a reload may have mended what kept a bundle out.
func (s *Server) askForBundle() {
	select {
	case s.pollNow <- struct{}{}:
	default:
	}
}
