package apps

import (
	"fmt"
	"maps"
	"net/http"
	"os"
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

	// These overrule the policy on which values are credentials, by name.
	Secrets    []string `yaml:"secrets"`
	NotSecrets []string `yaml:"not_secrets"`

	HungAfter time.Duration `yaml:"hung_after"` // zero leaves it to the adapter

	socket    string // the Unix socket over which URL is reached
	dirNamed  bool
	variables map[string]string
	roots     []byte // what ca_file holds, so that a reload sees a change to it
}

// Values lists all that the app is given, since any of it may be a credential.
func (m *MCP) Values() []Value {
	values := slices.Concat(urlValues(m.URL), namedValues("header", "headers.%s", m.Headers), commandValues(m.Command),
		namedValues("env", "env.%s", m.Env), namedValues("variable", "${%s}", m.variables))
	for i := range values {
		values[i].Secret = hasName(m.Secrets, values[i].Name)
		values[i].Setting = hasName(m.NotSecrets, values[i].Name)
	}
	if m.OAuth != nil {
		values = append(values, secret("oauth.client_secret", m.OAuth.ClientSecret))
	}
	if m.CallerHeader != nil {
		values = append(values, secret("caller_header.secret", m.CallerHeader.Secret))
	}
	if len(m.Command) > 0 {
		for _, inherited := range sandbox.InheritedSecrets() {
			values = append(values, secret("the proxy's password", inherited))
		}
	}
	return values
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
	m.roots, _ = os.ReadFile(m.CAFile) // New reports a failure
	m.variables = at.Variables()
	checkNames(m.Values(), m.Secrets, at.Key("secrets"))
	checkNames(m.Values(), m.NotSecrets, at.Key("not_secrets"))
}

func refuseKeys(at config.Position, why string, keys ...string) {
	for _, key := range keys {
		if at := at.Key(key); at.Given() {
			at.Fail("%s; remove it", why)
		}
	}
}

func (m *MCP) checkHTTP(at config.Position) {
	if u, socket, _ := config.ParseAppURL(m.URL, "/mcp", at.Key("url")); socket != "" && u != nil {
		m.URL, m.socket = u.String(), socket
	}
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
	return ok && m.socket == o.socket && strings.EqualFold(strings.TrimRight(m.URL, "/"), strings.TrimRight(o.URL, "/")) && slices.Equal(m.account(), o.account()) &&
		slices.Equal(m.Command, o.Command) && maps.Equal(m.Env, o.Env) && m.Dir == o.Dir
}

// A header that is a plain word or number, under a name that is not about signing in, picks no account.
var plainHeader, signInHeader = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,19}|\d{1,8})$`), regexp.MustCompile(`(?i)key|token|secret|pass|auth|cred|cookie`)

func (m *MCP) account() (texts []string) {
	for _, v := range m.Values() {
		if v.Secret || v.Kind == "header" && (signInHeader.MatchString(v.Name) || !plainHeader.MatchString(v.Text)) {
			texts = append(texts, v.Text)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// New implements [App].
func (m *MCP) New(env Env) (upstream.Upstream, error) {
	roots, err := config.ReadRoots(m.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	options := mcp.Options{
		Name: env.Name, Protocol: m.Protocol, MessageBytes: env.MessageBytes, Mask: env.Mask, Log: env.Log,
		URL: m.URL, Socket: m.socket, Header: http.Header{}, RootCAs: roots, SSE: m.Transport == "sse", Command: m.Command, Env: m.environment(), Dir: m.Dir, Sandbox: env.Sandbox, HungAfter: m.HungAfter,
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
