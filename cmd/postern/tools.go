package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/policy"
)

type toolsCommand struct {
	List   toolsListCommand   `cmd:"" help:"Show each tool's risk and status, and how it has changed."`
	Accept toolsAcceptCommand `cmd:"" help:"Accept tools as their upstream last listed them."`
}

type toolsListCommand struct {
	JSON bool `help:"Print an array of objects."`
	location
}

func (c *toolsListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	rules, profileOf, err := c.rules()
	if err != nil {
		return err
	}
	tools, err := pins.Review(ctx, state, rules.Current(), profileOf)
	if err != nil {
		return err
	}
	if len(tools) == 0 && !c.JSON {
		fmt.Println("No tools have been seen yet. The server records them when it first reaches an upstream.")
		return nil
	}
	err = printRecords(tools, c.JSON, "UPSTREAM\tTOOL\tRISK\tSTATUS", func(t pins.Tool) []string {
		return []string{t.Upstream, safetext.Text(t.Name), t.Risk, t.Status}
	})
	for _, tool := range tools {
		if tool.Status != pins.Accepted && !c.JSON {
			printDifference(fmt.Sprintf("%s %s is %s (digest %s):", tool.Upstream, tool.Name, tool.Status, tool.Digest), tool.Difference)
		}
	}
	for _, s := range pins.Suggestions(tools, profileOf) {
		fmt.Fprintf(os.Stderr, "\nA shipped profile knows the tools of %s. For their true risks and labels, add `profile: %s` to that upstream.\n", s.Upstream, s.Profile)
	}
	return err
}

func (c *toolsListCommand) rules() (*policy.Engine, func(string) (string, bool), error) {
	if c.file() == "" {
		engine, err := policy.Load(policy.Options{})
		return engine, func(string) (string, bool) { return "mcp", true }, err
	}
	cfg, err := config.LoadForPolicy(c.file(), apps.Types)
	if err != nil {
		return nil, nil, err
	}
	engine, err := server.LoadPolicy(cfg)
	return engine, func(name string) (string, bool) {
		entry, known := cfg.Upstreams[name]
		return entry.Profile, known
	}, err
}

func printDifference(heading string, lines []string) {
	fmt.Println("\n" + paint(bold, safetext.Text(heading)))
	for _, line := range lines {
		switch {
		case strings.HasPrefix(line, "+"):
			line = paint(green, line)
		case strings.HasPrefix(line, "-"):
			line = paint(red, line)
		}
		fmt.Println(line)
	}
}

type toolsAcceptCommand struct {
	Upstream string `arg:"" help:"The upstream's name."`
	Tool     string `arg:"" optional:"" help:"The app's own name for the tool (default: all its tools)."`
	Digest   string `help:"Accept the tool only if it is still as \"tools list\" showed it, under this digest."`
	location
}

func (c *toolsAcceptCommand) Run(ctx context.Context) error {
	if c.Digest != "" && c.Tool == "" {
		return errors.New("a digest belongs to one tool; name the tool too")
	}
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	accepted, err := pins.Accept(ctx, state, c.Upstream, c.Tool, c.Digest)
	if err != nil {
		return err
	}
	if len(accepted) == 0 {
		fmt.Println("There is nothing new to accept.")
	}
	for _, pin := range accepted {
		printDifference(fmt.Sprintf("Accepted %s %s:", pin.Upstream, pin.Tool), pins.Difference(pin))
	}
	return nil
}
