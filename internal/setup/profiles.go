package setup

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// profiles has the shipped profile of each known package, image, program and host.
var profiles = map[string]string{
	"@modelcontextprotocol/server-filesystem": "filesystem", "mcp-server-filesystem": "filesystem", "mcp/filesystem": "filesystem",
	"@modelcontextprotocol/server-memory": "memory", "mcp-server-memory": "memory", "mcp/memory": "memory",
	"@modelcontextprotocol/server-slack": "slack", "mcp-server-slack": "slack", "mcp/slack": "slack",
	"@modelcontextprotocol/server-github": "github", "mcp-server-github": "github", "github-mcp-server": "github",
	"ghcr.io/github/github-mcp-server": "github", "api.githubcopilot.com": "github",
	"@notionhq/notion-mcp-server": "notion", "notion-mcp-server": "notion", "mcp/notion": "notion",
	"@playwright/mcp": "playwright", "playwright-mcp": "playwright", "mcr.microsoft.com/playwright/mcp": "playwright",
	"@supabase/mcp-server-supabase": "supabase", "mcp-server-supabase": "supabase", "mcp.supabase.com": "supabase",
	"mcp-server-fetch": "fetch", "mcp_server_fetch": "fetch", "mcp/fetch": "fetch",
}

var (
	versionSuffix    = regexp.MustCompile(`(.)(?:@|==|:)[^/]*$`)
	installedPackage = regexp.MustCompile(`^.*node_modules/((?:@[^/]+/)?[^/.][^/]*)/`)
)

// ProfileOf names the shipped profile of the server that a command starts, or is "" if it has none.
func ProfileOf(command []string) string {
	for i, word := range command {
		if installed := installedPackage.FindStringSubmatch(word); installed != nil {
			word = installed[1]
		} else if i == 0 || strings.Contains(word, "bin/") {
			word = path.Base(word)
		}
		if profile := profiles[versionSuffix.ReplaceAllString(word, "$1")]; profile != "" {
			return profile
		}
	}
	return ""
}

func profileOfURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || !strings.Contains(u.Hostname(), ".") {
		return ""
	}
	return profiles[strings.ToLower(u.Hostname())]
}
