package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const peekPatience = 10 * time.Second

func (s *Server) openMonitor(context.Context) error {
	s.monitor = policytool.NewMonitor(s.cfg, s.policy, s.store, s.log)
	s.background(s.monitor.Run)
	return nil
}

func (s *Server) policyStatus(ctx context.Context) (string, error) {
	findings, err := s.monitor.Check(ctx)
	switch mistakes := policytool.CountMistakes(findings); {
	case err != nil:
		return "", err
	case mistakes > 0:
		return "", fmt.Errorf("guards that do not apply because of a mistake: %d", mistakes)
	case len(findings) > 0:
		return fmt.Sprintf("revision %s; guards that may do nothing: %d", s.policy.Current().Revision(), len(findings)), nil
	}
	return "revision " + s.policy.Current().Revision(), nil
}

// CheckNames finds the guards that may do nothing, without writing to the store.
// If it cannot read that, it checks what needs none, and says why in unread.
func CheckNames(ctx context.Context, cfg *config.Config, set *policy.Set) (findings []policytool.Finding, unread error) {
	if !set.MentionsNames() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, peekPatience)
	defer cancel()
	state, unread := store.Peek(cfg.DataDir, string(cfg.Store))
	if unread == nil {
		defer state.Close()
		if findings, unread = policytool.Findings(ctx, cfg, state, set); unread == nil {
			return findings, nil
		}
	}
	if errors.Is(unread, fs.ErrNotExist) {
		unread = errors.New("no server has run here yet")
	}
	findings, _ = policytool.Findings(ctx, cfg, nil, set) // only a store fails
	return findings, unread
}
