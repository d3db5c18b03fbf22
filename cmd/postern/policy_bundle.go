package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/policy"
)

type policyBundleCommand struct {
	location
	Dir         string  `arg:"" optional:"" default:"policy" type:"path" help:"The folder of Rego and data (default: policy)."`
	SigningKey  string  `required:"" placeholder:"FILE" env:"POSTERN_SIGNING_KEY_FILE" help:"The private key, in PEM: RSA, ECDSA or Ed25519."`
	Output      string  `short:"o" default:"bundle.tar.gz" placeholder:"FILE" help:"Where to write (default: bundle.tar.gz)."`
	Revision    string  `placeholder:"TEXT" help:"What status and the audit log call it (default: the folder's git commit, or a digest)."`
	MinCoverage float64 `placeholder:"PERCENT" help:"Fail if the tests reach less of your own files."`
}

func (*policyBundleCommand) Help() string {
	return `It writes nothing unless the policy loads and its tests pass. With a configuration, the folder is tried in place of that one's bundle, with its settings, upstreams and policy.replace.

Example:
  openssl genpkey -algorithm RSA -out signing.pem
  openssl pkey -in signing.pem -pubout -out bundle.pem
  postern policy bundle policy --signing-key signing.pem`
}

func (c *policyBundleCommand) Run(ctx context.Context) error {
	key, err := os.ReadFile(c.SigningKey)
	if err != nil {
		return fmt.Errorf("--signing-key must name a file that can be read: %w", errors.Unwrap(err)) // the name may be a key, given by mistake
	}
	if c.Revision == "" {
		c.Revision = gitRevision(ctx, c.Dir)
	}
	archive, bundle, err := policy.BuildBundle(c.Dir, c.Revision, time.Now(), key)
	if err != nil {
		return err
	}
	cfg, err := candidate{}.configure(c.file())
	if err != nil {
		return err
	}
	cfg.Policy.Paths = slices.DeleteFunc(cfg.Policy.Paths, func(path string) bool { return isUnder(path, []string{c.Dir}) })
	cfg.Policy.Trial = slices.DeleteFunc(cfg.Policy.Trial, func(path string) bool { return isUnder(path, []string{c.Dir}) })
	options := server.PolicyOptions(cfg)
	options.Bundle, options.Trial, options.Paths = nil, nil, append(slices.Clip(options.Paths), c.Dir)
	report, err := policy.TestOwn(ctx, options)
	if err != nil {
		return server.LocateSettings(cfg, err)
	}
	if err := printTests(report, false, c.MinCoverage); err != nil {
		return err
	}
	engine, err := server.LoadPolicyWith(cfg, bundle.Itself)
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.Output, archive, 0o644); err != nil {
		return err
	}
	for _, replaced := range engine.Current().Replaced() {
		fmt.Printf("It replaces the shipped %s, so a server takes it only if policy.replace names that.\n", replaced.Shipped)
	}
	fmt.Printf("Wrote %s, revision %s.\n", safetext.Text(policytool.Nearby(c.Output)), safetext.Text(bundle.Revision))
	return nil
}

// gitRevision is empty outside a repository, and without git.
func gitRevision(ctx context.Context, dir string) string {
	commit, _ := exec.CommandContext(ctx, "git", "-C", dir, "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*").Output()
	return strings.TrimSpace(string(commit))
}
