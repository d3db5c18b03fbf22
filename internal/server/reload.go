package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// Reload puts a new configuration in force, or keeps all of the running one.
func (s *Server) Reload(load func() (*config.Config, error)) {
	before := s.cfg
	next, err := load()
	if err == nil {
		err = s.apply(next)
	}
	s.recordReload("configuration", s.policy.Current(), err, s.cfg.ChangedKeys(before)...)
	s.askForBundle()
}

func (s *Server) apply(next *config.Config) error {
	if err := next.CanReplace(s.cfg); err != nil {
		return err
	}
	if _, err := checkReloadable(next); err != nil {
		return err
	}
	// Each step changes nothing if it fails. The policy comes before the upstreams
	// that it guards, and sign-in last, since ended grants cannot be brought back.
	steps := []func(*config.Config) error{
		func(cfg *config.Config) error { return s.policy.Reload(PolicyOptions(cfg)) },
		s.applyUpstreams,
		s.applySites,
		s.applySignIn,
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
	return s.watchPolicy(context.Background())
}

const (
	maxReloadError = 2000 // characters, in the audit log
	maxLingering   = 20   // rules named in one record
	maxChanges     = 100  // names of each kind in one record
)

type reloadEvent struct {
	What      string               `json:"what"`
	Outcome   string               `json:"outcome"`
	Policy    string               `json:"policy"`           // the revision in force afterwards
	Bundle    string               `json:"bundle,omitempty"` // its revision
	Changes   reloadChanges        `json:"changes,omitzero"`
	Replaced  []policy.Replacement `json:"replaced,omitempty"`
	Lingering []string             `json:"lingering,omitempty"` // rules that the files have dropped, and that are still in force
	Error     string               `json:"error,omitempty"`
}

type reloadChanges struct {
	policy.Changes
	Configuration []string `json:"configuration,omitempty"` // keys, with dots
}

func (s *Server) recordReload(what string, set *policy.Set, failure error, changedKeys ...string) {
	s.metrics.Reloaded(what, failure == nil)
	lingering := set.Lingering()
	event := reloadEvent{What: what, Outcome: "ok", Policy: set.Revision(), Replaced: set.Replaced(), Lingering: lingering[:min(len(lingering), maxLingering)]}
	event.Changes = reloadChanges{set.ChangesSince(s.recordedPolicy.Swap(set)), changedKeys}
	for _, names := range []*[]string{&event.Changes.Added, &event.Changes.Changed, &event.Changes.Removed, &event.Changes.Settings, &event.Changes.Configuration} {
		if more := len(*names) - maxChanges; more > 0 {
			*names = append((*names)[:maxChanges], fmt.Sprintf("and %d more", more))
		}
	}
	logged := []any{"policy", event.Policy}
	if bundle := set.Bundle(); bundle != nil {
		event.Bundle, logged = bundle.Revision, append(logged, "bundle", bundle.Revision)
	}
	if failure != nil {
		text := []rune(failure.Error())
		event.Outcome, event.Error = "error", string(text[:min(len(text), maxReloadError)])
	}
	if err := s.audit.Append("reload", event); err != nil {
		s.log.Error("a reload is missing from the audit log", "error", err)
	}
	switch {
	case failure != nil:
		s.log.Error("keeping the running "+what, "error", failure)
		return
	case len(lingering) > 0:
		s.log.Warn(fmt.Sprintf("policy reloaded, but the rules that it drops or changes also apply until the files have been still for %v, or SIGHUP", policy.DropDelay),
			"policy", event.Policy, "rules", event.Lingering)
	default:
		s.log.Info(what+" reloaded", logged...)
	}
	s.logReplaced(set)
}

// Check finds the mistakes that loading the file cannot. It starts, contacts and writes nothing.
func Check(cfg *config.Config) (*policy.Engine, error) {
	engine, err := checkReloadable(cfg)
	var tlsErr, tracingErr, storeErr error
	if cfg.TLS != nil && cfg.TLS.ACME != nil {
		_, tlsErr = readRoots(cfg, cfg.TLS.ACME.CAFile, "tls", "acme", "ca_file")
	} else if cfg.TLS != nil {
		_, tlsErr = openCertificateFiles(cfg, slog.Default())
	}
	if cfg.Tracing != nil {
		_, tracingErr = readRoots(cfg, cfg.Tracing.CAFile, "tracing", "ca_file")
	}
	if cfg.Store != "" {
		if storeErr = store.CheckPostgresURL(string(cfg.Store)); storeErr != nil {
			storeErr = cfg.Mistake(storeErr.Error(), "store")
		}
	}
	return engine, errors.Join(err, tlsErr, tracingErr, storeErr)
}

// checkReloadable builds the policy and the upstreams, without using them.
func checkReloadable(cfg *config.Config) (*policy.Engine, error) {
	engine, policyErr := LoadPolicy(cfg)
	judge := engine
	if judge == nil { // the upstreams' mistakes are still worth naming
		judge, _ = policy.Load(policy.Options{})
	}
	_, upstreamsErr := (&Server{policy: judge, log: slog.Default()}).buildUpstreams(cfg)
	_, pinnedErr := oauth.ReadPinned(cfg)
	_, sitesErr := readSiteFiles(cfg, slog.Default())
	return engine, errors.Join(policyErr, upstreamsErr, pinnedErr, sitesErr)
}
