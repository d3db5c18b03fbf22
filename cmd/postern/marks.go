package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/people"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

const listedMarks = 10_000

type marksCommand struct {
	List  marksListCommand  `cmd:"" help:"Show each caller's marks, and the calls that set them."`
	Clear marksClearCommand `cmd:"" help:"Remove a caller's marks, once its agent has begun a new conversation."`
}

type marksListCommand struct {
	Caller string `arg:"" optional:"" help:"Only this caller, such as token:laptop or an email address."`
	JSON   bool   `help:"Print an array of objects."`
	location
}

func (c *marksListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	marks, err := people.Marks(ctx, state, c.Caller, listedMarks)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printInertJSON(append([]store.CallerMark{}, marks...))
	case len(marks) == 0:
		fmt.Println("There are no marks.")
	case len(marks) >= listedMarks:
		defer fmt.Println("There may be more; name a caller.")
	}
	for i := range marks {
		if i == 0 || marks[i].Caller != marks[i-1].Caller {
			person, _ := state.Person(ctx, marks[i].Caller) // most callers are none
			fmt.Println(paint(bold, safetext.Text(strings.TrimSpace(person.Email+" "+marks[i].Caller))))
		}
		printMark(&marks[i])
	}
	return nil
}

// printMark lines up with the fields of a hold.
func printMark(mark *store.CallerMark) {
	fmt.Printf("  %-10s %s, until %s (calls: %d)\n", "marked", safetext.Text(mark.Name), mark.Expires.Local().Format(time.DateTime), mark.Calls)
	for _, source := range mark.Latest {
		fmt.Printf("  %-10s %s  %s\n", "", source.At.Local().Format(time.DateTime),
			safetext.Text(fmt.Sprintf("%s on %s %s", source.Tool, source.Upstream, source.Arguments)))
	}
}

type marksClearCommand struct {
	Caller string   `arg:"" help:"The caller's id or email address, as \"marks list\" shows it."`
	Names  []string `arg:"" optional:"" help:"The marks to remove (default: all)."`
	location
}

func (c *marksClearCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	ids, err := people.CallerIDs(ctx, state, c.Caller)
	var cleared []string
	for _, id := range ids {
		some, errSome := state.ClearMarks(store.WithActor(ctx, store.Admin{ID: terminalUser().ID}, ""), id, c.Names, time.Now())
		cleared, err = append(cleared, some...), errors.Join(err, errSome)
	}
	switch {
	case err != nil:
		return err
	case len(cleared) == 0:
		return fmt.Errorf("%.100q has no such marks; `postern marks list` shows the callers and their marks", c.Caller)
	}
	fmt.Println(safetext.Text(fmt.Sprintf("Cleared %s of %s. The server sees that within a second.", strings.Join(cleared, ", "), c.Caller)))
	return nil
}
