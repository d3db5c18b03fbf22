package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/postern-mcp/postern/internal/clientsetup"
)

type connectCommand struct {
	Client string `arg:"" optional:"" help:"claude-code, codex, claude, chatgpt, cursor or vscode (default: all of them)."`
	URL    string `placeholder:"URL" help:"The endpoint, such as https://mcp.example.com/mcp/docs (default: /mcp at the public URL)."`
	location
}

func (*connectCommand) Help() string {
	return `The output never contains a secret: put the password, or a token from "postern token create", where it says YOUR_SECRET.

Examples:
  postern connect
  postern connect codex --url https://mcp.example.com/mcp/docs`
}

func (c *connectCommand) Run() error {
	endpoint, err := c.endpoint()
	if err != nil {
		return err
	}
	chosen, err := clientsetup.Choose(endpoint, strings.Fields(c.Client)...)
	for i, setup := range chosen {
		if i > 0 {
			fmt.Println()
		}
		printSetup(setup)
	}
	return err
}

func printSetup(setup clientsetup.Setup) {
	fmt.Println(paint(bold, setup.Title))
	for _, block := range setup.Blocks {
		fmt.Println("\n  " + strings.ReplaceAll(block.Text, "\n", "\n  "))
	}
}

// plainURL is safe to paste between the quotes of a shell command or of JSON.
var plainURL = regexp.MustCompile(`^https?://[\w.:\[\]-]+(/[\w./-]*)?$`)

func (c *connectCommand) endpoint() (*url.URL, error) {
	address := c.URL
	if address == "" {
		var err error
		if address, err = c.publicURL(); err != nil {
			return nil, err
		}
	}
	endpoint, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || !plainURL.MatchString(address) {
		return nil, errors.New("--url: expected an endpoint such as https://mcp.example.com/mcp, with no password or query")
	}
	if endpoint.Path == "" {
		endpoint.Path = "/mcp"
	}
	return endpoint, nil
}
