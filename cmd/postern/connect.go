package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/clientsetup"
	"github.com/postern-mcp/postern/internal/config"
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
	chosen := slices.DeleteFunc(clientsetup.Setups(endpoint), func(s clientsetup.Setup) bool {
		return c.Client != "" && !slices.Contains(s.Names, strings.ToLower(c.Client))
	})
	if len(chosen) == 0 {
		return fmt.Errorf("there is no set-up for %q; use claude-code, codex, claude, chatgpt, cursor or vscode", c.Client)
	}
	for i, setup := range chosen {
		if i > 0 {
			fmt.Println()
		}
		fmt.Println(paint(bold, setup.Title))
		for _, block := range setup.Blocks {
			fmt.Println("\n  " + strings.ReplaceAll(block.Text, "\n", "\n  "))
		}
	}
	return nil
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

func (c *connectCommand) publicURL() (string, error) {
	if file := c.file(); file != "" {
		cfg, err := config.LoadKeys(file, "public_url", "listen", "tls", "trusted_proxies")
		if err != nil {
			return "", err
		}
		return cfg.PublicURL, nil
	}
	dir, err := c.path()
	if err != nil {
		return "", err
	}
	noted, err := os.ReadFile(filepath.Join(dir, config.URLFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no %s here, and no server has run from %s; give --config, --data-dir or --url", config.DefaultFile, dir)
	}
	return strings.TrimSpace(string(noted)), err
}
