package config

import (
	"strings"
	"time"
)

// Kanna is an upstream that is reached over Kanna's own WebSocket protocol.
type Kanna struct {
	URL       string        `yaml:"url"`
	Password  string        `yaml:"password"`  // empty for a Kanna that has none
	Attribute bool          `yaml:"attribute"` // name the client and call under messages and comments
	Timeout   time.Duration `yaml:"timeout"`   // for each command; zero leaves it to the adapter
}

// Secrets lists the password.
func (k *Kanna) Secrets() []string {
	if k.Password == "" {
		return nil
	}
	return []string{k.Password}
}

func (k *Kanna) check(at place) {
	u, ok := parseHTTPURL(k.URL, at.key("url"))
	switch {
	case !ok:
	case strings.Trim(u.Path, "/") == "mcp":
		at.key("url").fail("this is Kanna's own MCP endpoint; leave out /mcp, or use `type: mcp` with `profile: kanna`")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		at.key("url").fail("give Kanna's address alone: %s://%s", u.Scheme, u.Host)
	}
}
