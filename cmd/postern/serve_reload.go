package main

import (
	"errors"
	"slices"

	"github.com/postern-mcp/postern/internal/config"
)

// reload puts a new configuration in force, or keeps all of the running one.
func (s *server) reload(load func() (*config.Config, error)) {
	next, err := load()
	if err == nil {
		err = s.apply(next)
	}
	s.recordReload("configuration", s.policy.Current().Revision(), err)
}

func (s *server) apply(next *config.Config) error {
	if err := next.CanReplace(s.cfg); err != nil {
		return err
	}
	if _, err := checkParts(next); err != nil {
		return err
	}
	// Each step changes nothing if it fails. The policy comes before the upstreams
	// that it guards, and sign-in last, since ended grants cannot be brought back.
	steps := []func(*config.Config) error{
		func(cfg *config.Config) error { return s.policy.Reload(policyOptions(cfg)) },
		func(cfg *config.Config) error { return s.upstreams.apply(cfg, s.proxy) },
		s.signIn.Reload,
	}
	for i, step := range steps {
		if err := step(next); err != nil {
			for _, undo := range slices.Backward(steps[:i]) {
				err = errors.Join(err, undo(s.cfg))
			}
			return err
		}
	}
	s.cfg = next
	s.setRoutes()
	s.configureApprovals()
	s.configureInbox()
	if err := configureAudit(s.audit, next.Audit); err != nil {
		s.log.Error("the audit log is not being copied; reload to try again", "error", err)
	}
	return nil
}

const maxReloadError = 2000 // characters, in the audit log

type reloadEvent struct {
	What    string `json:"what"`
	Outcome string `json:"outcome"`
	Policy  string `json:"policy"` // the revision in force afterwards
	Error   string `json:"error,omitempty"`
}

func (s *server) recordReload(what, revision string, failure error) {
	s.metrics.Reloaded(what, failure == nil)
	event := reloadEvent{What: what, Outcome: "ok", Policy: revision}
	if failure != nil {
		text := []rune(failure.Error())
		event.Outcome, event.Error = "error", string(text[:min(len(text), maxReloadError)])
	}
	if err := s.audit.Append("reload", event); err != nil {
		s.log.Error("a reload is missing from the audit log", "error", err)
	}
	if failure != nil {
		s.log.Error("keeping the running "+what, "error", failure)
	} else {
		s.log.Info(what+" reloaded", "policy", revision)
	}
}
