package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/internal/server"
)

type checkCommand struct {
	Config string `short:"c" placeholder:"FILE" env:"POSTERN_CONFIG" help:"The configuration (default: postern.yaml, here or in /etc/postern)."`
}

func (*checkCommand) Help() string {
	return `Each mistake is given with its file, its line and the mend. The variables that the file names must be set. It also shows what each stdio child may reach, and which operations of a REST app are left out. The names in the guards are held against the tools and callers that the store has seen. No upstream is started, nothing is written, and only an OpenAPI document is fetched, so this is safe beside a running server.

Example:
  postern check --config /etc/postern/postern.yaml`
}

func (c *checkCommand) Run(ctx context.Context) error {
	cfg, err := config.Load(cmp.Or(c.Config, config.Find(), config.DefaultFile), apps.Types)
	if err != nil {
		return err
	}
	engine, err := server.Check(cfg)
	if err = errors.Join(err, cfg.WeakPasswords()); err != nil {
		return err
	}
	findings, unread := server.CheckNames(ctx, cfg, engine.Current())
	var doubts []string
	for _, f := range findings {
		if f.Mistake {
			err = errors.Join(err, errors.New(safetext.Text(f.Text)))
		} else {
			doubts = append(doubts, f.Text)
		}
	}
	defer printDoubts(doubts)
	if err != nil {
		return errors.Join(err, errors.New("if such a name is meant as it is, list it under policy.settings.known_names"))
	}
	fmt.Printf("%s is valid.\nEndpoint:  %s/mcp\nUpstreams: %s\nPolicy:    %s\n",
		cfg.File, cfg.PublicURL, strings.Join(cfg.Upstreams.Names(), ", "), engine.Current().Revision())
	for _, replaced := range engine.Current().Replaced() {
		fmt.Printf("Replaced:  the shipped %s, by %s\n", replaced.Shipped, safetext.Text(replaced.File))
	}
	for _, name := range cfg.Upstreams.Names() {
		secrets := apps.SecretsOf(cfg.Upstreams[name], engine.Current())
		printValues("Masked:", name, secrets.Masked, "")
		printValues("Unmasked:", name, secrets.Settings, " (taken for settings; list any credential under secrets)")
		printValues("Unmasked:", name, secrets.TooShort, " (too short to mask; use a longer credential)")
	}
	for _, notice := range cfg.Notices {
		fmt.Println(safetext.Text(notice))
	}
	if unread != nil {
		fmt.Printf("The guards' names were not held against real tools and callers: %s.\n", safetext.Text(unread.Error()))
	}
	refused := errors.Join(printOperations(cfg), printSandboxes(cfg))
	if cfg.Auth.Password == "" && len(cfg.Auth.Issuers) == 0 {
		fmt.Println("There is no auth.password or issuer, so clients get 404 until `postern token create` has been run.")
	}
	return refused
}

func printDoubts(findings []string) {
	if len(findings) > 0 {
		fmt.Println("\nGuards that may do nothing")
	}
	for _, finding := range findings {
		fmt.Println(" ", safetext.Text(finding))
	}
}

func printValues(label, upstream string, where []string, remark string) {
	if len(where) > 0 {
		fmt.Printf("%-10s %s: %s%s\n", label, upstream, safetext.Text(strings.Join(where, ", ")), remark)
	}
}

// printSandboxes shows what each child may reach, and fails if one cannot start on this machine.
func printSandboxes(cfg *config.Config) (refused error) {
	for _, name := range cfg.Upstreams.Names() {
		child := apps.SandboxOf(cfg, name)
		if child == nil {
			continue
		}
		report := child.Report()
		if report.Refused != "" {
			refused = errors.Join(refused, cfg.Mistake(report.Refused, "upstreams", name))
			continue
		}
		fmt.Printf("\nThe child of %s\n", name)
		printSandbox(report, "  ")
	}
	return refused
}

func printSandbox(report sandbox.Report, indent string) {
	for _, line := range report.Lines() {
		fmt.Printf("%s%-13s %s\n", indent, line.Label+":", safetext.Text(line.Text))
	}
}
