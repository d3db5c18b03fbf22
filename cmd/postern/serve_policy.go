package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

func policyOptions(cfg *config.Config) policy.Options {
	return policy.Options{
		Paths: cfg.Policy.Paths, Trial: cfg.Policy.Trial, Settings: cfg.Policy.Settings, Location: cfg.Location,
		Hosts: cfg.Hosts(), PublicURL: cfg.PublicURL, Upstreams: cfg.Upstreams.Names(),
	}
}

// loadPolicy compiles a configuration's policies, and checks that they have its upstreams' profiles.
func loadPolicy(cfg *config.Config) (*policy.Engine, error) {
	engine, err := policy.Load(policyOptions(cfg))
	if err != nil {
		return nil, placeSettings(cfg, err)
	}
	for _, name := range cfg.Upstreams.Names() {
		if profile := cfg.Upstreams[name].Profile; !engine.Current().HasProfile(profile) {
			err = errors.Join(err, cfg.ProfileMistake(name,
				fmt.Sprintf("there is no profile %q; check its spelling, or add the package postern.profile.%s to the policies", profile, profile)))
		}
	}
	return engine, err
}

// placeSettings gives each mistake in policy.settings its line in the file.
func placeSettings(cfg *config.Config, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var placed []error
		for _, each := range joined.Unwrap() {
			placed = append(placed, placeSettings(cfg, each))
		}
		return errors.Join(placed...)
	}
	if setting, ok := errors.AsType[*policy.SettingError](err); ok {
		return cfg.SettingMistake(setting.Path, setting.Message)
	}
	return err
}

func (s *server) openPolicy(context.Context) (err error) {
	s.policy, err = loadPolicy(s.cfg)
	return err
}

func (s *server) watchPolicy(context.Context) error {
	s.background(func(ctx context.Context) {
		if err := s.policy.Watch(ctx, func(revision string, err error) { s.recordReload("policy", revision, err) }); err != nil {
			s.log.Warn("edits to the policies will need SIGHUP", "error", err)
		}
	})
	return nil
}
