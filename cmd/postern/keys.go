package main

import (
	"context"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/store"
)

type keysCommand struct {
	List   keysListCommand   `cmd:"" help:"List the keys in force."`
	Rotate keysRotateCommand `cmd:"" help:"Sign with a new key from now on."`
}

type keysListCommand struct {
	JSON bool `help:"Print an array of objects."`
	location
}

func (c *keysListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	keys, err := state.SigningKeys(ctx, time.Now())
	if err != nil {
		return err
	}
	return printRecords(keys, c.JSON, "ID\tCREATED\tUSE", func(k store.SigningKey) []string {
		use := "signs"
		if !k.Expires.IsZero() {
			use = "verifies until " + minuteOrNever(k.Expires)
		}
		return []string{k.ID, minuteOrNever(k.Created), use}
	})
}

type keysRotateCommand struct {
	Revoke bool `help:"Refuse the old keys' access tokens at once. Clients then refresh, and stay signed in."`
	location
}

func (c *keysRotateCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	id, err := oauth.RotateKey(ctx, state, c.Revoke)
	if err != nil {
		return err
	}
	old := "work until they expire, within an hour"
	if c.Revoke {
		old = "are refused within two seconds"
	}
	fmt.Printf("Key %s signs from now on. Access tokens from older keys %s.\n", id, old)
	return nil
}
