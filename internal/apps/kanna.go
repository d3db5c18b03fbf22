package apps

import (
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/kanna"
)

func init() { register("kanna", func() App { return new(Kanna) }) }

// Kanna is an upstream that is reached over Kanna's own WebSocket protocol.
type Kanna struct {
	URL        string        `yaml:"url"`
	Password   string        `yaml:"password"`    // empty for a Kanna that has none
	Attribute  bool          `yaml:"attribute"`   // name the client and call under messages and comments
	TrustLinks bool          `yaml:"trust_links"` // allow files in folders that Postern cannot see
	Timeout    time.Duration `yaml:"timeout"`     // for each command; zero leaves it to the adapter
}

// Values implements [App].
func (k *Kanna) Values() []Value { return []Value{secret("password", k.Password)} }

// Check implements [config.Section].
func (k *Kanna) Check(at config.Position) {
	u, ok := config.ParseHTTPURL(k.URL, at.Key("url"))
	switch {
	case !ok:
	case strings.Trim(u.Path, "/") == "mcp":
		at.Key("url").Fail("this is Kanna's own MCP endpoint; leave out /mcp, or use `type: mcp` with `profile: kanna`")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		at.Key("url").Fail("give Kanna's address alone: %s://%s", u.Scheme, u.Host)
	}
}

// New implements [App].
func (k *Kanna) New(env Env) (upstream.Upstream, error) {
	options := kanna.Options{
		Name: env.Name, URL: k.URL, Password: k.Password, Attribute: k.Attribute, TrustLinks: k.TrustLinks, Timeout: k.Timeout,
		Mask: env.Mask, Learn: env.Learn, SecretsIn: env.SecretsIn, Sends: env.Store, Stopping: env.Stopping, MessageBytes: env.MessageBytes, Version: env.Version, Log: env.Log,
	}
	if env.Store != nil && env.Store.Shared() {
		options.Lock = env.Store.Lock
	}
	return kanna.New(options)
}
