package apps

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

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

	HTTP
	Transport string `yaml:"transport"` // "streamable", which falls back to SSE, or "sse"

	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Dir     string            `yaml:"dir,path"` // defaults to the file's folder
	Sandbox Sandbox           `yaml:"sandbox"`

	HungAfter time.Duration `yaml:"hung_after"` // zero leaves it to the adapter

	dirNamed bool
}

// Values lists all that the app is given, since any of it may be a credential.
func (m *MCP) Values() []Value {
	values := m.values(slices.Concat(commandValues(m.Command), namedValues("env", "env.%s", m.Env)))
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
		m.speaksMCP = true
		m.checkHTTP(at, "/mcp")
		m.checkTransport(at)
	case hasCommand:
		refuseKeys(at, "this goes with url, not with command", "transport", "headers", "query", "basic", "ca_file", "oauth", "caller_header", "per_caller")
		m.checkCommand(at)
	default:
		at.Fail("give the server's url, or the command that starts it")
	}
	m.checkSecrets(at, m.Values)
}

func refuseKeys(at config.Position, why string, keys ...string) {
	for _, key := range keys {
		if at := at.Key(key); at.Given() {
			at.Fail("%s; remove it", why)
		}
	}
}

func (m *MCP) checkTransport(at config.Position) {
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
	return ok && m.sameAccount(&o.HTTP) && slices.Equal(m.Command, o.Command) && maps.Equal(m.Env, o.Env) && m.Dir == o.Dir
}

// New implements [App].
func (m *MCP) New(env Env) (upstream.Upstream, error) {
	options := mcp.Options{Name: env.Name, Protocol: m.Protocol, MessageBytes: env.MessageBytes, Mask: env.Mask, Log: env.Log}
	if len(m.Command) > 0 {
		if env.Sandbox != nil {
			if err := env.Sandbox.Check(); err != nil {
				return nil, err
			}
		}
		options.Command, options.Env, options.Dir, options.Sandbox, options.HungAfter = m.Command, m.environment(), m.Dir, env.Sandbox, m.HungAfter
		return mcp.New(options)
	}
	return m.connect(env, func(to Connection) (upstream.Upstream, error) {
		options.URL, options.Socket, options.RootCAs, options.Authorize, options.SSE = to.URL, to.Socket, to.RootCAs, to.Authorize, m.Transport == "sse"
		return mcp.New(options)
	})
}
