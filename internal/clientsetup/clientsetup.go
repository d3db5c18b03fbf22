// Package clientsetup says how to set up each MCP client. Its texts never contain a secret.
package clientsetup

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Setup is the steps for one client.
type Setup struct {
	Title  string
	Names  []string // as typed after `postern connect`
	Blocks []Block

	hosted bool // it calls from its vendor's servers
}

// Block is a paragraph, wrapped for a terminal.
type Block struct {
	Kind Kind
	Text string
}

// Items are the lines of [Steps], without their numbers.
func (b Block) Items() []string {
	items := strings.Split(b.Text, "\n")
	for i, item := range items {
		_, items[i], _ = strings.Cut(item, ". ")
	}
	return items
}

// Kind says how to show a block.
type Kind string

// The kinds of block.
const (
	Prose   Kind = "prose"
	Code    Kind = "code" // to be copied
	Steps   Kind = "steps"
	Warning Kind = "warning"
)

const unreachable = `This client calls from its vendor's servers, so it cannot use this URL. It needs a public
name with HTTPS on port 443: serve with --domain, or behind a tunnel with --public-url.`

// Setups returns every client's steps. The endpoint has to be safe between quotes.
func Setups(endpoint *url.URL) []Setup {
	all := slices.Clone(setups)
	for i := range all {
		s := &all[i]
		s.Blocks = slices.Clone(s.Blocks)
		for j := range s.Blocks {
			s.Blocks[j].Text = strings.ReplaceAll(s.Blocks[j].Text, "{URL}", endpoint.String())
		}
		if s.hosted && !reachableByHosted(endpoint) {
			s.Blocks = append(s.Blocks, Block{Warning, unreachable})
		}
	}
	return all
}

func reachableByHosted(endpoint *url.URL) bool {
	_, notIP := netip.ParseAddr(endpoint.Hostname())
	return endpoint.Scheme == "https" && notIP != nil && strings.Contains(endpoint.Hostname(), ".") &&
		(endpoint.Port() == "" || endpoint.Port() == "443")
}

var setups = []Setup{
	{Title: "Claude Code", Names: []string{"claude-code"}, Blocks: []Block{
		{Code, `claude mcp add --scope user --transport http postern '{URL}' --header 'Authorization: Bearer YOUR_SECRET'`},
		{Prose, `To sign in through the browser instead, leave out --header and run: claude mcp login postern`},
	}},
	{Title: "Codex", Names: []string{"codex"}, Blocks: []Block{
		{Code, `export POSTERN_TOKEN='YOUR_SECRET'
codex mcp add postern --url '{URL}' --bearer-token-env-var POSTERN_TOKEN`},
		{Prose, `Codex reads the variable each time it starts. To sign in through the browser instead, leave out
--bearer-token-env-var.`},
	}},
	{Title: "Claude Desktop and claude.ai", Names: []string{"claude", "claude-desktop", "claude.ai"}, hosted: true, Blocks: []Block{
		{Steps, `1. Open Customize > Connectors (in older versions, Settings > Connectors) and choose Add custom connector.
2. Enter the name Postern and the URL {URL}
3. Choose Connect, and enter the password on Postern's sign-in page.`},
	}},
	{Title: "ChatGPT", Names: []string{"chatgpt"}, hosted: true, Blocks: []Block{
		{Steps, `1. Open Settings > Apps > Advanced settings, and turn on Developer mode.
2. Choose Create app (in some versions, Add custom MCP server), with OAuth and the URL {URL}
3. Enter the password on Postern's sign-in page.`},
	}},
	{Title: "Cursor", Names: []string{"cursor"}, Blocks: []Block{
		{Prose, `In ~/.cursor/mcp.json:`},
		{Code, `{
  "mcpServers": {
    "postern": {
      "url": "{URL}",
      "headers": {"Authorization": "Bearer YOUR_SECRET"}
    }
  }
}`},
		{Prose, `To sign in through the browser instead, leave out "headers".`},
	}},
	{Title: "VS Code", Names: []string{"vscode", "vs-code"}, Blocks: []Block{
		{Prose, `In .vscode/mcp.json (VS Code asks for the secret, and keeps it out of the file):`},
		{Code, `{
  "inputs": [{"type": "promptString", "id": "postern", "description": "Postern password or token", "password": true}],
  "servers": {
    "postern": {
      "type": "http",
      "url": "{URL}",
      "headers": {"Authorization": "Bearer ${input:postern}"}
    }
  }
}`},
		{Prose, `To sign in through the browser instead, leave out "inputs" and "headers".`},
	}},
}
