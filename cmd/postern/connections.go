package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

type connectionsCommand struct {
	List connectionsListCommand `cmd:"" help:"Show who has connected an account of their own, and to which upstream."`
	End  connectionsEndCommand  `cmd:"" help:"Delete a caller's credential for an upstream, or for all."`
}

type connectionsListCommand struct {
	JSON bool `help:"Print an array of objects."`
	location
}

func (c *connectionsListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	all, err := state.Connections(ctx, time.UnixMilli(0))
	if err != nil {
		return err
	}
	if len(all) == 0 && !c.JSON {
		fmt.Println("There are no connections.")
		return nil
	}
	return printRecords(all, c.JSON, "UPSTREAM\tCALLER\tEMAIL\tSINCE\tLAST USED\tTROUBLE", func(one store.Connection) []string {
		cell := func(text string) string { return safetext.Text(cmp.Or(text, "-")) }
		return []string{one.Upstream, cell(one.Caller), cell(one.Email), minuteOrNever(one.Created), minuteOrNever(one.Used), cell(one.Trouble)}
	})
}

type connectionsEndCommand struct {
	Caller   string `arg:"" help:"The caller's id or email address, as \"connections list\" shows it."`
	Upstream string `arg:"" optional:"" help:"The upstream's name (default: all)."`
	location
}

func (c *connectionsEndCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	all, err := state.Connections(ctx, time.UnixMilli(0))
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(one store.Connection) bool {
		return one.Caller != c.Caller && (one.Email == "" || !strings.EqualFold(one.Email, c.Caller)) || c.Upstream != "" && one.Upstream != c.Upstream
	})
	if len(all) == 0 {
		return fmt.Errorf("%.100q has no such connection; `postern connections list` shows those that there are", c.Caller)
	}
	for _, one := range all {
		if _, err := state.EndConnections(store.WithActor(ctx, store.Admin{ID: terminalUser().ID}, ""), one.Caller, one.Upstream, "revoked"); err != nil {
			return err
		}
		fmt.Println(safetext.Text(fmt.Sprintf("Ended the connection of %s to %s.", one.Caller, one.Upstream)))
	}
	return nil
}
