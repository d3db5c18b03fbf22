package main

import (
	"context"
	"fmt"
)

type offCommand struct {
	location
}

func (*offCommand) Help() string {
	return `Within two seconds /mcp, /oauth and discovery answer 404 and every site is closed, and they stay so across restarts.
Tokens and grants are kept. The apps keep running, and the console stays open: an administrator can switch Postern on there.

Example:
  postern off --config /etc/postern/postern.yaml`
}

func (c *offCommand) Run(ctx context.Context) error {
	return setOff(ctx, c.location, true, "Postern is off: within two seconds every client gets 404, and every site is closed. The console stays open. Run `postern on` to undo this.")
}

type onCommand struct {
	location
}

func (*onCommand) Help() string {
	return `This undoes "postern off". Clients carry on with the tokens and grants that they had.`
}

func (c *onCommand) Run(ctx context.Context) error {
	return setOff(ctx, c.location, false, "Postern is on: within two seconds clients can sign in again, and sites open.")
}

func setOff(ctx context.Context, where location, off bool, done string) error {
	state, err := where.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.SetOff(ctx, off); err != nil {
		return err
	}
	fmt.Println(done)
	return nil
}
