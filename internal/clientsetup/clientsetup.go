// Package clientsetup says how to set up each MCP client. Only [Setup.With] puts a secret in its texts.
package clientsetup

import (
	"fmt"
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

	Hosted      bool // it calls from its vendor's servers, and signs in with the password
	Unreachable bool // it cannot use the endpoint
}

const placeholder = "YOUR_SECRET"

// With fills in a secret, which has to be safe between quotes unless the client asks for it.
func (s Setup) With(secret string) Setup {
	s.Blocks = slices.Clone(s.Blocks)
	if !slices.ContainsFunc(s.Blocks, func(b Block) bool { return strings.Contains(b.Text, placeholder) }) {
		s.Blocks = append(s.Blocks, Block{Prose, "When it asks, give: " + placeholder})
	}
	for i := range s.Blocks {
		s.Blocks[i].Text = strings.ReplaceAll(s.Blocks[i].Text, placeholder, secret)
	}
	return s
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
		if s.Unreachable = s.Hosted && !reachableByHosted(endpoint); s.Unreachable {
			s.Blocks = append(s.Blocks, Block{Warning, unreachable})
		}
	}
	return all
}

// Choose returns the steps of the named clients, or of all if none is named.
func Choose(endpoint *url.URL, names ...string) ([]Setup, error) {
	all := Setups(endpoint)
	if len(names) == 0 {
		return all, nil
	}
	var chosen []Setup
	for _, name := range names {
		fits := func(s Setup) bool { return slices.Contains(s.Names, strings.ToLower(name)) }
		at := slices.IndexFunc(all, fits)
		if at < 0 {
			return nil, fmt.Errorf("there is no set-up for %q; use claude-code, codex, claude, chatgpt, cursor or vscode", name)
		}
		if !slices.ContainsFunc(chosen, fits) {
			chosen = append(chosen, all[at])
		}
	}
	return chosen, nil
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
	{Title: "Claude Desktop and claude.ai", Names: []string{"claude", "claude-desktop", "claude.ai"}, Hosted: true, Blocks: []Block{
		{Steps, `1. Open Customize > Connectors (in older versions, Settings > Connectors) and choose Add custom connector.
2. Enter the name Postern and the URL {URL}
3. Choose Connect, and enter the password on Postern's sign-in page.`},
	}},
	{Title: "ChatGPT", Names: []string{"chatgpt"}, Hosted: true, Blocks: []Block{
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
