package main

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/clientsetup"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/setup"
	"github.com/postern-mcp/postern/internal/status"
	"github.com/postern-mcp/postern/internal/store"
)

// printClients gives each client a token of its own, by which the audit log and the flow guard tell them apart.
func printClients(ctx context.Context, plan *setup.Plan, names []string) error {
	endpoint, err := url.Parse(plan.Config.PublicURL + "/mcp")
	if err != nil {
		return err
	}
	clients, err := clientsetup.Choose(endpoint, names...)
	if err != nil {
		return err
	}
	state, err := server.CreateStore(ctx, plan.Config)
	if err != nil {
		return err
	}
	defer state.Close()
	tokens, err := state.Tokens(ctx)
	if err != nil {
		return err
	}
	for _, client := range clients {
		name := client.Names[0]
		switch {
		case client.Unreachable && len(names) == 0:
			continue
		case client.Hosted:
			client = client.With(plan.Secret(setup.PasswordVariable))
		case slices.ContainsFunc(tokens, func(t store.Token) bool {
			return t.Name == name && (t.Expires.IsZero() || time.Now().Before(t.Expires))
		}):
			client.Title += fmt.Sprintf(" (its token still works; for a new one, run `postern token revoke %s` and then this again)", name)
		default:
			token, err := auth.CreateToken(ctx, state, name, store.Rights{}, 0)
			if err != nil {
				return err
			}
			client = client.With(token)
			client.Title += " (token:" + name + ", shown only now)"
		}
		fmt.Println()
		printSetup(client)
	}
	return nil
}

func printNextSteps(plan *setup.Plan, well bool) {
	fmt.Printf("\n%s\n\n  %s/console\n", paint(bold, "For you: the console, where calls wait for your approval"), plan.Config.PublicURL)
	for _, site := range plan.Config.Sites {
		fmt.Printf("  %s, for the app's own pages\n", site.Origin)
	}
	fmt.Printf("  Password: %s\n\n", plan.Secret(setup.AdminVariable))
	fmt.Printf("%s has that password as %s, and the one for a client's browser sign-in as %s.\n", plan.SecretsFile(), setup.AdminVariable, setup.PasswordVariable)

	if missing := plan.Missing(); len(missing) > 0 {
		fmt.Printf("First fill in %s in %s.\n", strings.Join(missing, ", "), plan.SecretsFile())
	}
	if plan.From != "" {
		fmt.Printf("Take the servers that Postern now guards out of %s, or the client can still go around it.\n", plan.From)
	}
	switch {
	case plan.System && well:
		fmt.Println("Postern is running. `postern status` says how it is.")
	case plan.System:
	case status.Running(plan.Config.DataDir):
		fmt.Println("Postern is running. Restart it, so that it reads this configuration.")
	case plan.File == config.DefaultFile:
		fmt.Println("To start Postern, run: postern serve")
	default:
		fmt.Println("To start Postern, run: postern serve --config", shellWord(plan.File))
	}
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord is a text as it has to stand in a command that someone pastes.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
