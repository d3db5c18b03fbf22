package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

type clientCommand struct {
	Create clientCreateCommand `cmd:"" help:"Make an agent or an app's client, and print its id and secret, once."`
	List   clientListCommand   `cmd:"" help:"List the clients, with those that registered themselves."`
	Revoke clientRevokeCommand `cmd:"" help:"Remove a client, and end every sign-in made with it."`
}

type clientCreateCommand struct {
	Name string `arg:"" help:"Its name, which is also its id. Policy knows an agent as client:NAME."`
	rightsFlags
	RedirectURI []string `name:"redirect-uri" placeholder:"URI" sep:"none" help:"Make a client for an app that people sign in to, and not an agent. Repeatable."`
	Public      bool     `help:"Give it no secret, for an app that cannot keep one."`
	JWKS        string   `name:"jwks" placeholder:"FILE" help:"Its public keys, for private_key_jwt in place of a secret."`
	JSON        bool     `help:"Print an object with client_id and client_secret."`
	location
}

func (*clientCreateCommand) Help() string {
	return `Most apps register themselves and need none of this. An agent signs in as itself, with client_credentials.

Examples:
  postern client create nightly --scope mcp:read
  postern client create claude --redirect-uri https://claude.ai/api/mcp/auth_callback`
}

func (c *clientCreateCommand) Run(ctx context.Context) error {
	client := oauth.NewClient{Name: c.Name, RedirectURIs: c.RedirectURI, Public: c.Public}
	var err error
	if client.Rights, err = c.rights(); err != nil {
		return err
	}
	if c.JWKS != "" {
		if client.JWKS, err = os.ReadFile(c.JWKS); err != nil {
			return fmt.Errorf("--jwks: %w", err)
		}
	}
	state, err := c.openOrCreateStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	secret, err := oauth.CreateClient(ctx, state, client)
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(struct {
			ID     string `json:"client_id"`
			Secret string `json:"client_secret,omitempty"`
		}{c.Name, secret})
	}
	text := "client_id: " + c.Name + "\n"
	if secret != "" {
		fmt.Fprintln(os.Stderr, "The secret is shown only now.")
		text += "client_secret: " + secret + "\n"
	}
	_, err = fmt.Print(text)
	return err
}

type clientListCommand struct {
	JSON bool `help:"Print an array of objects, with redirect URIs and scopes."`
	location
}

func (c *clientListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	clients, err := state.Clients(ctx, time.Now())
	if err != nil {
		return err
	}
	return printRecords(clients, c.JSON, "ID\tORIGIN\tSIGN-INS\tCREATED\tLAST USED\tNAME", func(c store.ClientSummary) []string {
		return []string{c.ID, c.Origin, strconv.Itoa(c.Grants), minuteOrNever(c.Created), minuteOrNever(c.Used), safetext.Text(cmp.Or(c.Name, "-"))}
	})
}

type clientRevokeCommand struct {
	ID string `arg:"" help:"The client's id."`
	location
}

func (c *clientRevokeCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	grants, err := state.RevokeClient(ctx, c.ID)
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("no client has that id; `postern client list` shows the ids")
	}
	if err != nil {
		return err
	}
	fmt.Printf("Revoked %s. Sign-ins ended: %d. A running server refuses their tokens within two seconds.\n", c.ID, grants)
	return nil
}
