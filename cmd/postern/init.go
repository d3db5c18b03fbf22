package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/clientsetup"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/setup"
	"github.com/postern-mcp/postern/internal/setup/service"
)

type initCommand struct {
	App     string   `arg:"" optional:"" help:"kanna, kangentic, or the URL of an MCP server, a Kanna or an OpenAPI document."`
	From    string   `placeholder:"FILE" help:"Take over the servers in a client's file: Claude Desktop's, .mcp.json, Cursor's or VS Code's."`
	Domain  string   `xor:"address" placeholder:"NAME" help:"Serve HTTPS under this name, with a certificate from Let's Encrypt. This accepts its terms of service."`
	System  bool     `xor:"place" help:"Install and start the systemd service, with its files in /etc/postern. Needs root."`
	Site    string   `placeholder:"NAME" help:"Serve the app's own web pages, such as Kanna's UI, under this second name."`
	Project string   `placeholder:"DIR" help:"Kangentic's project, or the folder in which clients may create Kanna's."`
	Client  []string `placeholder:"NAME" help:"A client to set up: claude-code, codex, claude, chatgpt, cursor or vscode (default: all). Repeatable."`
	Config  string   `xor:"place" short:"c" placeholder:"FILE" help:"The file to write (default: postern.yaml)."`
	Force   bool     `help:"Overwrite without asking."`
	DryRun  bool     `help:"Print the configuration, and write nothing."`

	PublicURL string    `xor:"address" group:"Other ways to be reached:" placeholder:"URL" help:"The address that clients use, when a tunnel or proxy on this machine ends TLS."`
	Listen    string    `group:"Other ways to be reached:" placeholder:"ADDR" help:"The address and port (default: 127.0.0.1:8780, or :443 with --domain)."`
	ACME      acmeFlags `embed:"" group:"Other ways to be reached:"`
}

func (*initCommand) Help() string {
	return `It asks what it cannot find out; without a terminal it takes the defaults. Secrets go in postern.env, beside the configuration. Kanna's password comes from KANNA_PASSWORD, and another app's token from UPSTREAM_TOKEN, or from a prompt.

Examples:
  sudo postern init kanna --domain mcp.example.com --system
  postern init http://127.0.0.1:3000/mcp
  postern init --from ~/.cursor/mcp.json`
}

func (c *initCommand) Validate() error {
	_, err := clientsetup.Choose(new(url.URL), c.Client...)
	return err
}

func (c *initCommand) Run(ctx context.Context) (err error) {
	var machine *service.Machine
	if c.System && !c.DryRun {
		if machine, err = service.Local(); err != nil {
			return err
		}
	}
	plan, err := c.plan(ctx)
	if err != nil {
		return err
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(os.Stderr, "Note:", safetext.Text(note))
	}
	if c.DryRun {
		_, err := os.Stdout.Write(plan.Text())
		return err
	}
	if err := c.write(plan, machine); err != nil {
		return err
	}
	var unwell error
	if machine != nil {
		if err := startService(ctx, machine, plan); err != nil {
			return err
		}
		unwell = examineService(ctx, plan)
	}
	if err := printClients(ctx, plan, c.Client); err != nil {
		return err
	}
	printNextSteps(plan, unwell == nil)
	return unwell
}

func (c *initCommand) plan(ctx context.Context) (*setup.Plan, error) {
	options := setup.Options{
		App: c.App, From: c.From, Project: c.Project, Site: c.Site, Domain: c.Domain, PublicURL: c.PublicURL, Listen: c.Listen, ACME: c.ACME.config(),
		File: cmp.Or(c.Config, config.DefaultFile), System: c.System, Home: personsHome(), Ask: terminal{}, HTTP: &http.Client{Timeout: 20 * time.Second},
	}
	if c.System {
		options.File, options.DataDir, options.Patience = service.ConfigFile, service.DataDir, 30*time.Second
	}
	if file := &options.ACME.CAFile; *file != "" {
		var err error
		if *file, err = filepath.Abs(*file); err != nil {
			return nil, err
		}
	}
	plan, err := setup.New(ctx, options)
	if err == nil {
		_, err = server.Check(plan.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nNothing was written", err)
	}
	return plan, nil
}

// personsHome is not root's under sudo.
func personsHome() string {
	if person, err := user.Lookup(os.Getenv("SUDO_USER")); err == nil && os.Geteuid() == 0 {
		return person.HomeDir
	}
	home, _ := os.UserHomeDir() // without one, a ~ stays as it is
	return home
}

func (c *initCommand) write(plan *setup.Plan, machine *service.Machine) error {
	replaced := plan.Replaces()
	if machine != nil {
		files, err := machine.Replaces(plan.Reach)
		if err != nil {
			return err
		}
		replaced = append(replaced, files...)
	}
	if what := strings.Join(replaced, ", "); what != "" && !c.Force {
		answer, err := terminal{}.Line("Replace "+what+"? Type yes or no", "no")
		if err != nil {
			return err
		}
		if answer = strings.ToLower(answer); answer != "yes" && answer != "y" {
			return fmt.Errorf("nothing was written, since that would replace %s; add --force to do so, or --dry-run to see the configuration", what)
		}
	}
	if err := plan.Write(); err != nil {
		return err
	}
	fmt.Printf("Wrote %s, and its secrets to %s. Upstreams: %s.\n", plan.File, plan.SecretsFile(), strings.Join(plan.Config.Upstreams.Names(), ", "))
	if _, err := os.Stat(filepath.Join(filepath.Dir(plan.File), ".git")); err == nil {
		fmt.Printf("This folder is a repository: add %s and %s to .gitignore.\n", config.SecretsFile, config.DefaultDataDir)
	}
	if missing := plan.Missing(); c.System && len(missing) > 0 {
		return errors.New("the service needs " + strings.Join(missing, ", ") + "; fill that in, and run this again")
	}
	return nil
}
