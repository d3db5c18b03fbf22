package config

import (
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// MCP is an upstream that speaks MCP itself: at a URL, or as a child process.
type MCP struct {
	URL          string            `yaml:"url"`
	Transport    string            `yaml:"transport"` // "streamable", which falls back to SSE, or "sse"
	Headers      map[string]string `yaml:"headers"`
	CAFile       string            `yaml:"ca_file,path"`
	OAuth        *UpstreamOAuth    `yaml:"oauth"`
	CallerHeader *CallerHeader     `yaml:"caller_header"`

	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Dir     string            `yaml:"dir,path"` // defaults to the file's folder

	HungAfter time.Duration `yaml:"hung_after"` // zero leaves it to the adapter
}

// UpstreamOAuth signs Postern in to an upstream with client_credentials.
type UpstreamOAuth struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	Resource     string   `yaml:"resource"`
}

// CallerHeader is a signed header that tells an upstream who called.
type CallerHeader struct {
	Name   string `yaml:"name"` // defaults to Postern-Caller
	Secret string `yaml:"secret"`
}

const minCallerSecret = 32 // RFC 7518 section 3.2, for HS256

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
	slices.Sort(secrets)
	return secrets
}

func (m *MCP) check(at place) {
	hasURL := m.URL != "" || at.failed[at.key("url").path]
	hasCommand := len(m.Command) > 0 || at.failed[at.key("command").path]
	switch {
	case hasURL && hasCommand:
		at.fail("there is both a url and a command; keep one")
	case hasURL:
		refuseKeys(at, "this goes with command, not with url", "env", "dir", "hung_after")
		m.checkHTTP(at)
	case hasCommand:
		refuseKeys(at, "this goes with url, not with command", "transport", "headers", "ca_file", "oauth", "caller_header")
		m.checkCommand(at)
	default:
		at.fail("give the server's url, or the command that starts it")
	}
}

func refuseKeys(at place, why string, keys ...string) {
	for _, key := range keys {
		if at := at.key(key); at.lines[at.path] > 0 {
			at.fail("%s; remove it", why)
		}
	}
}

func (m *MCP) checkHTTP(at place) {
	parseHTTPURL(m.URL, at.key("url"))
	switch m.Transport = strings.ToLower(m.Transport); m.Transport {
	case "":
		m.Transport = "streamable"
	case "streamable", "sse":
	default:
		at.key("transport").fail("unknown transport; %s", suggest(m.Transport, []string{"streamable", "sse"}))
	}
	taken := map[string]string{}
	if m.OAuth != nil {
		taken["Authorization"] = "oauth"
	}
	if m.CallerHeader != nil {
		taken[http.CanonicalHeaderKey(m.CallerHeader.Name)] = "caller_header"
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		at, canonical := at.key("headers").key(name), http.CanonicalHeaderKey(name)
		checkHeaderName(name, at)
		if !httpguts.ValidHeaderFieldValue(m.Headers[name]) {
			at.fail("the value has a line break or control character in it; take that out")
		}
		if other := taken[canonical]; other != "" {
			at.fail("%s sets this header too; keep one", other)
		}
		taken[canonical] = name
	}
}

func checkHeaderName(name string, at place) {
	switch canonical := http.CanonicalHeaderKey(name); {
	case !httpguts.ValidHeaderFieldName(name):
		at.fail("this is not a header name; use letters, digits and -")
	case strings.HasPrefix(canonical, "Mcp-"),
		slices.Contains([]string{"Accept", "Connection", "Content-Length", "Content-Type", "Transfer-Encoding"}, canonical):
		at.fail("Postern sets this header itself; remove it")
	}
}

func (m *MCP) checkCommand(at place) {
	if m.Dir == "" {
		m.Dir = at.dir
	}
	if m.HungAfter != 0 && m.HungAfter < time.Second {
		at.key("hung_after").fail("this is too short; give a second or more")
	}
	if len(m.Command) > 0 {
		if program := m.Command[0]; program == "" {
			at.key("command").index(0).fail("the program's name is empty")
		} else if program != filepath.Base(program) && !filepath.IsAbs(program) {
			m.Command[0] = filepath.Join(at.dir, program)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Env)) {
		if name == "" || strings.Contains(name, "=") {
			at.key("env").fail("a variable's name is empty or has = in it; write `NAME: value`")
		}
	}
}

func (o *UpstreamOAuth) check(at place) {
	if u, ok := parseHTTPURL(o.TokenURL, at.key("token_url")); ok && u.Scheme == "http" && !isLoopback(u.Hostname()) {
		at.key("token_url").fail("the secret would cross the network in the clear; use https://")
	}
	if o.ClientID == "" {
		at.key("client_id").fail("this is missing; give the id that the upstream's issuer knows Postern by")
	}
	if o.ClientSecret == "" {
		at.key("client_secret").fail("this is missing; give it as ${VARIABLE}")
	}
}

func (h *CallerHeader) check(at place) {
	if h.Name == "" {
		h.Name = "Postern-Caller"
	}
	checkHeaderName(h.Name, at.key("name"))
	if len(h.Secret) < minCallerSecret {
		at.key("secret").fail("this needs at least %d characters; make one with `openssl rand -hex 32`", minCallerSecret)
	}
}
