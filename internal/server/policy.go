package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

// PolicyOptions is what a configuration says of its policy.
func PolicyOptions(cfg *config.Config) policy.Options {
	var profiles []string
	prefixes := map[string]string{}
	for _, name := range cfg.Upstreams.Names() {
		profiles = append(profiles, cfg.Upstreams[name].Profile)
		prefixes[name] = cfg.Upstreams[name].Prefix
	}
	return policy.Options{
		Paths: cfg.Policy.Paths, Replace: cfg.Policy.Replace, Trial: cfg.Policy.Trial, Settings: cfg.Policy.Settings, Location: cfg.Location,
		Hosts: cfg.Hosts(), PublicURL: cfg.PublicURL, Upstreams: cfg.Upstreams.Names(), Profiles: profiles, Prefixes: prefixes,
		Bundle: bundleOf(cfg),
	}
}

// LoadPolicy compiles a configuration's policies, and checks that they have its upstreams' profiles.
func LoadPolicy(cfg *config.Config) (*policy.Engine, error) {
	return LoadPolicyWith(cfg, bundleOf(cfg))
}

// LoadPolicyWith is [LoadPolicy] with another bundle than the configuration's.
func LoadPolicyWith(cfg *config.Config, bundle func() (*policy.Bundle, error)) (*policy.Engine, error) {
	options := PolicyOptions(cfg)
	options.Bundle = bundle
	engine, err := policy.Load(options)
	if err != nil {
		return nil, LocateSettings(cfg, err)
	}
	for _, name := range cfg.Upstreams.Names() {
		if profile := cfg.Upstreams[name].Profile; !engine.Current().HasProfile(profile) {
			err = errors.Join(err, cfg.Mistake(
				fmt.Sprintf("there is no profile %q; check its spelling, or add the package postern.profile.%s to the policies", profile, profile),
				"upstreams", name, "profile"))
		}
	}
	return engine, err
}

// LocateSettings gives each mistake in policy.settings and policy.replace its line in the file.
func LocateSettings(cfg *config.Config, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var located []error
		for _, each := range joined.Unwrap() {
			located = append(located, LocateSettings(cfg, each))
		}
		return errors.Join(located...)
	}
	if setting, ok := errors.AsType[*policy.SettingError](err); ok {
		return cfg.SettingMistake(setting.Path, setting.Message)
	}
	if replace, ok := errors.AsType[*policy.ReplaceError](err); ok {
		return cfg.Mistake(replace.Message, "policy", "replace")
	}
	return err
}

func (s *Server) openPolicy(ctx context.Context) (err error) {
	if s.cfg.Policy.Bundle != nil {
		err = s.openWithBundle(ctx)
	} else {
		s.policy, err = LoadPolicy(s.cfg)
	}
	if err == nil {
		s.recordedPolicy.Store(s.policy.Current())
		s.logReplaced(s.policy.Current())
	}
	return err
}

func (s *Server) logReplaced(set *policy.Set) {
	for _, replaced := range set.Replaced() {
		s.log.Warn("a shipped policy is replaced", "shipped", replaced.Shipped, "by", replaced.File)
	}
}

// watchPolicy begins once there are files to watch, at the start or after a reload.
func (s *Server) watchPolicy(context.Context) error {
	if s.watching || len(s.cfg.Policy.Paths)+len(s.cfg.Policy.Trial) == 0 {
		return nil
	}
	s.watching = true
	s.background(func(ctx context.Context) {
		if err := s.policy.Watch(ctx, func(set *policy.Set, err error) { s.recordReload("policy", set, err) }); err != nil {
			s.log.Warn("edits to the policies will need SIGHUP", "error", err)
		}
	})
	return nil
}
