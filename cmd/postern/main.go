// Postern is a policy-driven security proxy for MCP.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// commands lists the commands in the order of --help. Each has a file of its
// own, with a Run method that may take a context.Context.
type commands struct {
	Demo        demoCommand        `cmd:"" help:"See Postern guard a sample app, with nothing to set up."`
	Init        initCommand        `cmd:"" help:"Write a first configuration for an app, and set up its clients."`
	Serve       serveCommand       `cmd:"" help:"Run the proxy."`
	Check       checkCommand       `cmd:"" help:"Find the mistakes in the configuration and the policies."`
	Status      statusCommand      `cmd:"" help:"Say whether the server runs, and how each upstream is."`
	Connect     connectCommand     `cmd:"" help:"Print the set-up for a client, ready to copy."`
	Approvals   approvalsCommand   `cmd:"" help:"List the calls that wait for a person, and approve or reject them."`
	Marks       marksCommand       `cmd:"" help:"See what callers have read, as the flow guard remembers it, and clear that."`
	Tools       toolsCommand       `cmd:"" help:"List the upstreams' tools, and accept those that are new or have changed."`
	Access      accessCommand      `cmd:"" help:"Show who can do what: each caller's verdict for each tool."`
	Doctor      doctorCommand      `cmd:"" help:"Find out why clients cannot connect to an MCP server."`
	Policy      policyCommand      `cmd:"" help:"Start, test, try and replay policies."`
	Audit       auditCommand       `cmd:"" help:"Read the audit log, and check that it is whole."`
	Off         offCommand         `cmd:"" help:"Shut every client out, without stopping the server."`
	On          onCommand          `cmd:"" help:"Let clients in again."`
	Token       tokenCommand       `cmd:"" help:"Create, list and revoke named tokens."`
	Client      clientCommand      `cmd:"" help:"Create, list and revoke OAuth clients and agents."`
	People      peopleCommand      `cmd:"" help:"List the people who sign in through a provider, and block them."`
	Connections connectionsCommand `cmd:"" help:"List the callers' own accounts at upstreams, and end them."`
	Password    passwordCommand    `cmd:"" help:"Reset or remove the generated password."`
	Keys        keysCommand        `cmd:"" help:"List and rotate the keys that sign access tokens."`
	Store       storeCommand       `cmd:"" help:"Back the store up, move it to PostgreSQL, or start over after its loss."`
	Schema      schemaCommand      `cmd:"" help:"Print the JSON Schema of the configuration, for an editor."`
	Completion  completionCommand  `cmd:"" help:"Print a script that completes commands and flags in a shell."`
	Version     versionCommand     `cmd:"" help:"Print the version."`
}

const (
	exitFailure = 1
	exitUsage   = 2
	exitFinding = 3
)

func main() {
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	parser := kong.Must(&commands{},
		kong.Name("postern"),
		kong.Description("Postern puts TLS, sign-in, Rego policy, masking and an audit log in front of MCP servers.\n\nTo see it work with nothing to set up, run: postern demo"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 100}),
		kong.BindTo(context.Background(), (*context.Context)(nil)),
	)
	kongplete.Complete(parser) // exits, if a shell is asking
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "postern: %v\nRun \"%s --help\" for usage.\n", err, commandPath(err))
		return exitUsage
	}
	if err := command.Run(); err != nil {
		for line := range strings.SplitSeq(strings.TrimRight(err.Error(), "\n"), "\n") {
			fmt.Fprintln(os.Stderr, "postern:", line)
		}
		if _, found := errors.AsType[finding](err); found {
			return exitFinding
		}
		return exitFailure
	}
	return 0
}

// commandPath names the command whose arguments could not be parsed.
func commandPath(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return "postern " + parse.Context.Selected().Path()
	}
	return "postern"
}
