package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/policy"
)

type policyCommand struct {
	Init   policyInitCommand   `cmd:"" help:"Write a starter folder, or copy out a shipped policy to edit."`
	Test   policyTestCommand   `cmd:"" help:"Run your Rego tests and the shipped ones, with coverage."`
	Eval   policyEvalCommand   `cmd:"" help:"Decide one call, and show the rules that fired."`
	Bundle policyBundleCommand `cmd:"" help:"Test a folder, and pack it as a signed bundle for policy.bundle."`
	Replay policyReplayCommand `cmd:"" help:"Show what a changed policy would have done to the calls in the audit log."`
}

// candidate is the flags that say which policy a command is about. Embed it in the command.
type candidate struct {
	location
	Paths []string `arg:"" optional:"" name:"path" type:"path" help:"Files or folders of Rego, taken as if they were moved into policy.paths."`
	Trial bool     `help:"Take policy.trial in the same way."`
}

// load reads a configuration and its policy, whose OnTrial is the candidate.
// With no file, that builds on the shipped policies alone.
func (c candidate) load(file string) (*config.Config, *policy.Set, error) {
	cfg, err := c.configure(file)
	if err != nil {
		return nil, nil, err
	}
	options := server.PolicyOptions(cfg)
	options.Profiles = nil // a call to try may name any profile
	engine, err := policy.Load(options)
	if err != nil {
		return nil, nil, server.LocateSettings(cfg, err)
	}
	return cfg, engine.Current(), nil
}

func (c candidate) configure(file string) (cfg *config.Config, err error) {
	// With no configuration there is no policy.replace to ask, and nothing goes live.
	cfg = &config.Config{Policy: config.Policy{Replace: policy.Shipped()}}
	if file != "" {
		if cfg, err = config.LoadForPolicy(file, apps.Types); err != nil {
			return nil, err
		}
	}
	if c.Trial && len(cfg.Policy.Trial) == 0 {
		return nil, fmt.Errorf("--trial needs policy.trial in %s", cmp.Or(file, config.DefaultFile))
	}
	added := slices.DeleteFunc(slices.Clone(c.Paths), func(path string) bool { return isUnder(path, cfg.Policy.Paths) })
	if c.Trial {
		added = append(added, cfg.Policy.Trial...)
	}
	// With nothing added the trial still loads, as it may be all that reads a setting.
	if len(added) > 0 {
		cfg.Policy.Trial = added
	}
	return cfg, nil
}

// chosen is the policy that the flags ask about.
func (c candidate) chosen(cfg *config.Config, live *policy.Set) *policy.Set {
	if c.adds(cfg) {
		return live.OnTrial()
	}
	return live
}

func (c candidate) adds(cfg *config.Config) bool {
	return c.Trial || slices.ContainsFunc(c.Paths, func(path string) bool { return !isUnder(path, cfg.Policy.Paths) })
}

func isUnder(path string, folders []string) bool {
	resolve := func(name string) string {
		resolved, _ := filepath.EvalSymlinks(name) // loading reports a path that is missing
		return cmp.Or(resolved, name)
	}
	return slices.ContainsFunc(folders, func(folder string) bool {
		relative, err := filepath.Rel(resolve(folder), resolve(path))
		return err == nil && filepath.IsLocal(relative)
	})
}

// finding is the error of a command that ran, and found what it was told to fail on.
type finding struct{ error }

type policyInitCommand struct {
	Dir  string   `arg:"" optional:"" default:"policy" help:"The folder to write to (default: policy)."`
	Copy []string `placeholder:"NAME" help:"Copy out this shipped file or folder in place of the starter. The copy replaces the original once policy.replace names it."`
	List bool     `help:"List the shipped files, and write nothing."`
}

func (*policyInitCommand) Help() string {
	return `Examples:
  postern policy init
  postern policy init --copy request/scopes.rego`
}

func (c *policyInitCommand) Run() (err error) {
	var names, replace []string
	switch {
	case c.List:
		names = policy.Shipped()
	case len(c.Copy) > 0:
		names, replace, err = policytool.Copy(c.Dir, c.Copy)
	default:
		names, err = policytool.Init(c.Dir)
	}
	for _, name := range names {
		fmt.Println(safetext.Text(name))
	}
	if err != nil || c.List {
		return err
	}
	keys := "paths: [" + safetext.Text(c.Dir) + "]"
	if len(replace) > 0 {
		keys += ", replace: [" + strings.Join(replace, ", ") + "]"
	}
	fmt.Printf("\nTest it with: postern policy test %s\nIt takes effect once the configuration has: policy: {%s}\n", safetext.Text(c.Dir), keys)
	return nil
}
