package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/people"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

type peopleCommand struct {
	List    peopleListCommand    `cmd:"" help:"Show who has signed in through an identity provider, and who is blocked."`
	Block   peopleBlockCommand   `cmd:"" help:"End a person's grants, console sessions, held calls and upstream credentials, and keep them out."`
	Unblock peopleUnblockCommand `cmd:"" help:"Let a person sign in again."`
}

type peopleListCommand struct {
	JSON bool `help:"Print an array of objects."`
	location
}

func (c *peopleListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	all, err := people.List(ctx, state)
	if err != nil {
		return err
	}
	if len(all) == 0 && !c.JSON {
		fmt.Println("Nobody has signed in through an identity provider.")
		return nil
	}
	return printRecords(all, c.JSON, "EMAIL\tID\tGROUPS\tLAST SEEN\tRECHECKED\tBLOCKED", func(p store.Person) []string {
		rechecked, blocked := "no", "-"
		if p.Rechecked {
			rechecked = "yes"
		}
		if !p.Blocked.IsZero() {
			blocked = minuteOrNever(p.Blocked)
		}
		cell := func(text string) string { return safetext.Text(cmp.Or(text, "-")) }
		return []string{cell(p.Email), cell(p.ID), cell(strings.Join(p.Groups, ",")), minuteOrNever(p.LastSeen), rechecked, blocked}
	})
}

type personName struct {
	Who string `arg:"" help:"An email address, or an id as \"people list\" shows it."`
	location
}

// change runs a step in the name of the terminal's user, and prints what it says.
func (c *personName) change(ctx context.Context, step func(context.Context, *store.Store) (string, error)) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	said, err := step(store.WithActor(ctx, store.Admin{ID: terminalUser().ID}, ""), state)
	if err == nil {
		fmt.Println(safetext.Text(said))
	}
	return err
}

type peopleBlockCommand struct{ personName }

func (c *peopleBlockCommand) Run(ctx context.Context) error {
	return c.change(ctx, func(ctx context.Context, state *store.Store) (string, error) {
		holds, err := approval.Open(ctx, state)
		if err != nil {
			return "", err
		}
		return people.Block(ctx, state, holds, c.Who, terminalUser())
	})
}

type peopleUnblockCommand struct{ personName }

func (c *peopleUnblockCommand) Run(ctx context.Context) error {
	return c.change(ctx, func(ctx context.Context, state *store.Store) (string, error) {
		return people.Unblock(ctx, state, c.Who)
	})
}
