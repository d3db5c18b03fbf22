package apps

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

func init() { register("mcp", func() App { return new(MCP) }) }

// MCP is an upstream that speaks MCP itself: at a URL, or as a child process.
type MCP struct {
	Protocol string `yaml:"protocol"` // a revision; empty leaves it to a probe

	URL          string                    `yaml:"url"`
	Transport    string                    `yaml:"transport"` // "streamable", which falls back to SSE, or "sse"
	Headers      map[string]string         `yaml:"headers"`
	CAFile       string                    `yaml:"ca_file,path"`
	OAuth        *credentials.OAuth        `yaml:"oauth"`
	CallerHeader *credentials.CallerHeader `yaml:"caller_header"`

	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Dir     string            `yaml:"dir,path"` // defaults to the file's folder
	Sandbox Sandbox           `yaml:"sandbox"`

	HungAfter time.Duration `yaml:"hung_after"` // zero leaves it to the adapter

	dirNamed bool
}

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|pass|auth|cred|cookie|sig|code|pin`)
	plainValue = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,19}|\d{1,8}|(?:/[\w.~ -]{0,32})+(?::(?:/[\w.~ -]{0,32})+)*)$`)
)

// Secrets lists the values of the headers, the environment and the url's query,
// and the secrets of oauth and caller_header. A word, number or path under a
// plain name is left out: masking NODE_ENV's "production" would mangle answers.
func (m *MCP) Secrets() []string {
	query := map[string]string{}
	if u, err := url.Parse(m.URL); err == nil {
		for name := range u.Query() {
			query[name] = u.Query().Get(name)
		}
	}
	var secrets []string
	for _, values := range []map[string]string{m.Headers, m.Env, query} {
		for name, value := range values {
			if secretName.MatchString(name) || !plainValue.MatchString(value) {
				secrets = append(secrets, value)
			}
		}
	}
	if m.OAuth != nil {
		secrets = append(secrets, m.OAuth.ClientSecret)
	}
	if m.CallerHeader != nil {
		secrets = append(secrets, m.CallerHeader.Secret)
	}
	if len(m.Command) > 0 {
		secrets = append(secrets, sandbox.InheritedSecrets()...)
	}
	slices.Sort(secrets)
	return secrets
}

// Check implements [config.Section].
func (m *MCP) Check(at config.Position) {
	if m.Protocol != "" && !slices.Contains(wire.Revisions, m.Protocol) {
		at.Key("protocol").Fail("unknown revision; use one of %s, or remove it", strings.Join(wire.Revisions, ", "))
	}
	hasURL := m.URL != "" || at.Key("url").Failed()
	hasCommand := len(m.Command) > 0 || at.Key("command").Failed()
	switch {
	case hasURL && hasCommand:
		at.Fail("there is both a url and a command; keep one")
	case hasURL:
		refuseKeys(at, "this goes with command, not with url", "env", "dir", "sandbox", "hung_after")
		m.checkHTTP(at)
	case hasCommand:
		refuseKeys(at, "this goes with url, not with command", "transport", "headers", "ca_file", "oauth", "caller_header")
		m.checkCommand(at)
	default:
		at.Fail("give the server's url, or the command that starts it")
	}
}

func refuseKeys(at config.Position, why string, keys ...string) {
	for _, key := range keys {
		if at := at.Key(key); at.Given() {
			at.Fail("%s; remove it", why)
		}
	}
}

func (m *MCP) checkHTTP(at config.Position) {
	config.ParseHTTPURL(m.URL, at.Key("url"))
	switch m.Transport = strings.ToLower(m.Transport); m.Transport {
	case "":
		m.Transport = "streamable"
	case "streamable":
	case "sse":
		if m.Protocol == wire.Modern {
			at.Key("transport").Fail("protocol %s has no sse transport; remove one of the two", wire.Modern)
		}
	default:
		at.Key("transport").Fail("unknown transport; %s", config.Suggest(m.Transport, []string{"streamable", "sse"}))
	}
	taken := map[string]string{}
	if m.OAuth != nil {
		taken["Authorization"] = "oauth"
	}
	if m.CallerHeader != nil {
		taken[http.CanonicalHeaderKey(m.CallerHeader.Name)] = "caller_header"
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		at, canonical := at.Key("headers").Key(name), http.CanonicalHeaderKey(name)
		config.CheckHeader(name, m.Headers[name], at)
		if other := taken[canonical]; other != "" {
			at.Fail("%s sets this header too; keep one", other)
		}
		taken[canonical] = name
	}
}

func (m *MCP) checkCommand(at config.Position) {
	m.Sandbox.Network.check(at.Key("sandbox").Key("network"))
	if m.dirNamed = m.Dir != ""; !m.dirNamed {
		m.Dir = at.Dir()
	}
	if m.HungAfter != 0 && m.HungAfter < time.Second {
		at.Key("hung_after").Fail("this is too short; give a second or more")
	}
	if len(m.Command) > 0 {
		if program := m.Command[0]; program == "" {
			at.Key("command").Index(0).Fail("the program's name is empty")
		} else if program != filepath.Base(program) && !filepath.IsAbs(program) {
			m.Command[0] = filepath.Join(at.Dir(), program)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Env)) {
		if name == "" || strings.Contains(name, "=") {
			at.Key("env").Fail("a variable's name is empty or has = in it; write `NAME: value`")
		}
	}
}

// SameAccount reports whether other reaches the same server with the same credentials.
func (m *MCP) SameAccount(other config.App) bool {
	o, ok := other.(*MCP)
	return ok && strings.EqualFold(strings.TrimRight(m.URL, "/"), strings.TrimRight(o.URL, "/")) && slices.Equal(m.Secrets(), o.Secrets()) &&
		slices.Equal(m.Command, o.Command) && maps.Equal(m.Env, o.Env) && m.Dir == o.Dir
}

// New implements [App].
func (m *MCP) New(env Env) (upstream.Upstream, error) {
	roots, err := config.ReadRoots(m.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	options := mcp.Options{
		Name: env.Name, Protocol: m.Protocol, MessageBytes: env.MessageBytes, Mask: env.Mask, Log: env.Log,
		URL: m.URL, Header: http.Header{}, RootCAs: roots, SSE: m.Transport == "sse", Command: m.Command, Env: m.environment(), Dir: m.Dir, Sandbox: env.Sandbox, HungAfter: m.HungAfter,
	}
	for name, value := range m.Headers {
		options.Header.Set(name, value)
	}
	if env.Sandbox != nil {
		if err := env.Sandbox.Check(); err != nil {
			return nil, err
		}
	}
	if m.OAuth != nil || m.CallerHeader != nil {
		fixed := mcp.Endpoint{URL: m.URL, Header: options.Header}
		options.URL, options.Locate = "", credentials.Locator(env.Name, fixed, m.OAuth, m.CallerHeader, roots)
	}
	return mcp.New(options)
}
