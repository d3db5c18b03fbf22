package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
)

// urlFile, in the data directory, is how connect learns the URL of a server that has no file.
const urlFile = "public_url"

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
	chosen := clientSetups
	if c.Client != "" {
		i := slices.IndexFunc(clientSetups, func(s clientSetup) bool { return slices.Contains(s.names, strings.ToLower(c.Client)) })
		if i < 0 {
			return fmt.Errorf("there is no set-up for %q; use claude-code, codex, claude, chatgpt, cursor or vscode", c.Client)
		}
		chosen = clientSetups[i : i+1]
	}
	endpoint, err := c.endpoint()
	if err != nil {
		return err
	}
	for i, setup := range chosen {
		if i > 0 {
			fmt.Println()
		}
		setup.print(os.Stdout, endpoint)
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
	noted, err := os.ReadFile(filepath.Join(dir, urlFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no %s here, and no server has run from %s; give --config, --data-dir or --url", config.DefaultFile, dir)
	}
	return strings.TrimSpace(string(noted)), err
}

type clientSetup struct {
	title  string
	names  []string
	hosted bool // it calls from its vendor's servers
	steps  string
}

func (s clientSetup) print(w io.Writer, endpoint *url.URL) {
	steps := strings.ReplaceAll(s.steps, "{URL}", endpoint.String())
	if s.hosted && !reachableByHosted(endpoint) {
		steps += "\n\nThis client calls from its vendor's servers, so it cannot use this URL. It needs a public\nname with HTTPS on port 443: serve with --domain, or behind a tunnel with --public-url."
	}
	fmt.Fprintf(w, "%s\n\n", paint(bold, s.title))
	for line := range strings.SplitSeq(steps, "\n") {
		fmt.Fprintln(w, strings.TrimRight("  "+line, " "))
	}
}

func reachableByHosted(endpoint *url.URL) bool {
	_, notIP := netip.ParseAddr(endpoint.Hostname())
	return endpoint.Scheme == "https" && notIP != nil && strings.Contains(endpoint.Hostname(), ".") &&
		(endpoint.Port() == "" || endpoint.Port() == "443")
}

var clientSetups = []clientSetup{
	{title: "Claude Code", names: []string{"claude-code"}, steps: `claude mcp add --scope user --transport http postern '{URL}' --header 'Authorization: Bearer YOUR_SECRET'

To sign in through the browser instead, leave out --header and run: claude mcp login postern`},

	{title: "Codex", names: []string{"codex"}, steps: `export POSTERN_TOKEN='YOUR_SECRET'
codex mcp add postern --url '{URL}' --bearer-token-env-var POSTERN_TOKEN

Codex reads the variable each time it starts. To sign in through the browser instead, leave out
--bearer-token-env-var.`},

	{title: "Claude Desktop and claude.ai", names: []string{"claude", "claude-desktop", "claude.ai"}, hosted: true,
		steps: `1. Open Customize > Connectors (in older versions, Settings > Connectors) and choose Add custom connector.
2. Enter the name Postern and the URL {URL}
3. Choose Connect, and enter the password on Postern's sign-in page.`},

	{title: "ChatGPT", names: []string{"chatgpt"}, hosted: true,
		steps: `1. Open Settings > Apps > Advanced settings, and turn on Developer mode.
2. Choose Create app (in some versions, Add custom MCP server), with OAuth and the URL {URL}
3. Enter the password on Postern's sign-in page.`},

	{title: "Cursor", names: []string{"cursor"}, steps: `In ~/.cursor/mcp.json:

{
  "mcpServers": {
    "postern": {
      "url": "{URL}",
      "headers": {"Authorization": "Bearer YOUR_SECRET"}
    }
  }
}

To sign in through the browser instead, leave out "headers".`},

	{title: "VS Code", names: []string{"vscode", "vs-code"}, steps: `In .vscode/mcp.json (VS Code asks for the secret, and keeps it out of the file):

{
  "inputs": [{"type": "promptString", "id": "postern", "description": "Postern password or token", "password": true}],
  "servers": {
    "postern": {
      "type": "http",
      "url": "{URL}",
      "headers": {"Authorization": "Bearer ${input:postern}"}
    }
  }
}

To sign in through the browser instead, leave out "inputs" and "headers".`},
}
