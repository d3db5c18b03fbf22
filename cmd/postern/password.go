package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/store"
)

type passwordCommand struct {
	Reset  passwordResetCommand  `cmd:"" help:"Generate a new password and print it, once."`
	Remove passwordRemoveCommand `cmd:"" help:"Remove the generated password, leaving tokens and issuers."`
}

type passwordResetCommand struct {
	location
}

func (*passwordResetCommand) Help() string {
	return "The old password stops working within two seconds, and every client that signed in with it has to sign in again."
}

func (c *passwordResetCommand) Run(ctx context.Context) error {
	state, err := openToChangePassword(ctx, c.location)
	if err != nil {
		return err
	}
	defer state.Close()
	password, err := auth.GeneratePassword(ctx, state)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "This is the new password. It is shown only now.")
	_, err = fmt.Println(password)
	return err
}

type passwordRemoveCommand struct {
	location
}

func (c *passwordRemoveCommand) Run(ctx context.Context) error {
	state, err := openToChangePassword(ctx, c.location)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.SetPassword(ctx, store.Password{}); err != nil {
		return err
	}
	fmt.Println("There is no password now. A server without a configuration file generates one when it next starts.")
	return nil
}

// openToChangePassword refuses a change that the next reload or start would undo.
func openToChangePassword(ctx context.Context, where location) (*store.Store, error) {
	state, err := where.openOrCreateStore(ctx)
	if err != nil {
		return nil, err
	}
	access, err := state.Access(ctx)
	switch {
	case err != nil:
	case access.Password.Configured && where.file() != "":
		err = configuredPassword(where.file())
	case access.Password.Configured:
		fmt.Fprintln(os.Stderr, "The old password came from the server's configuration or POSTERN_PASSWORD. Unset that, or it returns at the next start.")
	}
	if err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return state, nil
}

// configuredPassword says how to change a password that the configuration gives. SIGHUP does not renew a process's environment.
func configuredPassword(file string) error {
	if variable := config.VariableAt(file, "auth.password"); variable != "" {
		return fmt.Errorf("the password comes from the variable %s, by auth.password in %s; change it in %s or wherever the server gets it, and restart the server",
			variable, file, config.SecretsFile)
	}
	return fmt.Errorf("the password comes from auth.password in %s; change or remove it there, and send the server SIGHUP", file)
}
