package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

const maxVerdicts = 1_000_000

type accessCommand struct {
	candidate
	Caller   string   `placeholder:"ID" help:"Only this caller, such as token:ci, or the person with this address."`
	Group    []string `placeholder:"NAME" sep:"none" help:"Only someone in this group. With --caller, as if that caller joined it. Repeatable."`
	Upstream string   `placeholder:"NAME" help:"Only this upstream's tools."`
	Tool     string   `placeholder:"NAME" help:"Only this tool."`
	JSON     bool     `help:"Print an array of objects."`
}

func (*accessCommand) Help() string {
	return `For each caller or group and each tool that the server has seen: allowed, held, refused or depends, with the rules that say so. Nothing is called. Limits count as empty.

Examples:
  postern access --group interns
  postern access --tool delete_repository
  postern access draft --caller ann@example.com`
}

func (c *accessCommand) Run(ctx context.Context) error {
	cfg, live, err := c.load(c.file())
	if err != nil {
		return err
	}
	set := c.chosen(cfg, live)
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := assumeUpstreams(ctx, cfg, state); err != nil {
		return err
	}
	all, err := policytool.Tools(ctx, cfg, state, set)
	if err != nil {
		return err
	}
	tools := policytool.Named(cfg, all, c.Upstream, c.Tool)
	switch {
	case len(all) == 0:
		return errors.New("no tools have been seen yet; the server records them when it first reaches an upstream")
	case len(tools) == 0:
		return errors.New("no such tool has been seen; `postern tools list` shows the names")
	}
	callers, err := policytool.Callers(ctx, cfg, state)
	if err != nil {
		return err
	}
	if callers = c.choose(callers); len(callers)*len(tools) > maxVerdicts {
		return fmt.Errorf("%d callers and %d tools are more than %d verdicts; ask about fewer with --caller, --group, --upstream or --tool", len(callers), len(tools), maxVerdicts)
	}
	var rows []policytool.Access
	for _, caller := range callers {
		rows = append(rows, policytool.AccessOf(ctx, set, caller, tools)...)
	}
	return printRecords(rows, c.JSON, "CALLER\tUPSTREAM\tTOOL\tRISK\tVERDICT\tRULES", func(a policytool.Access) []string {
		why := strings.Join(a.Rules, ", ")
		if remark := a.Remark(); remark != "" {
			why = strings.TrimSpace(why + " (" + remark + ")")
		}
		return []string{safetext.Text(cmp.Or(a.Email, a.Caller)), a.Upstream, safetext.Text(a.Tool), a.Risk, a.Verdict, safetext.Text(cmp.Or(why, "-"))}
	})
}

func (c *accessCommand) choose(callers []policytool.Caller) []policytool.Caller {
	who := c.Caller
	if who == "" && len(c.Group) == 0 {
		return policytool.WithGroups(callers)
	} else if who == "" {
		who = "group:" + strings.TrimPrefix(c.Group[0], "group:")
	}
	chosen, seen := policytool.FindCallers(callers, who)
	if !seen {
		fmt.Fprintf(os.Stderr, "%s has not been seen, so this is for a caller that has that name and nothing else.\n", safetext.Text(who))
	}
	for i := range chosen {
		for _, group := range c.Group {
			chosen[i].Groups = append(slices.Clip(chosen[i].Groups), strings.TrimPrefix(group, "group:"))
		}
	}
	return chosen
}

// assumeUpstreams gives a server that has no configuration file the upstreams that its store has tools of.
func assumeUpstreams(ctx context.Context, cfg *config.Config, state *store.Store) error {
	if cfg.File != "" {
		return nil
	}
	pins, err := state.Pins(ctx, "")
	cfg.Upstreams = config.Upstreams{}
	for _, pin := range pins {
		cfg.Upstreams[pin.Upstream] = config.Upstream{Profile: "mcp"}
	}
	return err
}
