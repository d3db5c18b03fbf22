package apps

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
)

// HTTP is the keys that the types which reach an app at a URL have in common, and embed.
type HTTP struct {
	URL    string `yaml:"url"`
	CAFile string `yaml:"ca_file,path"`
	credentials.Keys

	// These overrule the policy on which values are credentials, by name.
	Secrets    []string `yaml:"secrets"`
	NotSecrets []string `yaml:"not_secrets"`

	socket    string // the Unix socket over which URL is reached
	speaksMCP bool
	variables map[string]string
	roots     []byte // what ca_file holds, so that a reload sees a change to it
}

// checkHTTP takes the path to ask for over a Unix socket whose url names none.
func (h *HTTP) checkHTTP(at config.Position, defaultPath string) {
	if u, socket, _ := config.ParseAppURL(h.URL, defaultPath, at.Key("url")); socket != "" && u != nil {
		h.URL, h.socket = u.String(), socket
	}
	h.CheckKeys(at)
	h.roots, _ = os.ReadFile(h.CAFile) // connect reports a failure
}

// checkSecrets comes last in a type's Check, and takes its Values.
func (h *HTTP) checkSecrets(at config.Position, values func() []Value) {
	h.variables = at.Variables()
	checkNames(values(), h.Secrets, at.Key("secrets"))
	checkNames(values(), h.NotSecrets, at.Key("not_secrets"))
}

// values is a type's Values, given those of its own keys.
func (h *HTTP) values(own []Value) []Value {
	values := slices.Concat(urlValues(h.URL), namedValues("header", "headers.%s", h.Headers), own, namedValues("variable", "${%s}", h.variables))
	for _, v := range namedValues("query", "query.%s", h.Query) {
		v.Secret = !hasName(h.NotSecrets, v.Name)
		values = append(values, v)
	}
	for i, v := range values {
		values[i].Secret, values[i].Setting = v.Secret || hasName(h.Secrets, v.Name), hasName(h.NotSecrets, v.Name)
	}
	if h.Basic != nil {
		values = append(values, secret("basic", cmp.Or(h.Basic.Password, h.Basic.Username)), secret("basic", h.Basic.Encoded()))
	}
	if h.OAuth != nil {
		values = append(values, secret("oauth.client_secret", h.OAuth.ClientSecret))
	}
	if h.CallerHeader != nil {
		values = append(values, secret("caller_header.secret", h.CallerHeader.Secret))
	}
	if h.PerCaller != nil && h.PerCaller.Issuer() != nil {
		values = append(values, secret("per_caller's client_secret", h.PerCaller.Issuer().ClientSecret))
	}
	return values
}

// HasPerCaller reports whether Postern itself has no account at the app.
func (h *HTTP) HasPerCaller() bool { return h.PerCaller != nil }

func (h *HTTP) sameAccount(o *HTTP) bool {
	return (h.PerCaller == nil) == (o.PerCaller == nil) && h.socket == o.socket && strings.EqualFold(strings.TrimRight(h.URL, "/"), strings.TrimRight(o.URL, "/")) && slices.Equal(h.account(), o.account())
}

// A header that is a plain word or number, under a name that is not about signing in, picks no account.
var plainHeader, signInHeader = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,19}|\d{1,8})$`), regexp.MustCompile(`(?i)key|token|secret|pass|auth|cred|cookie`)

func (h *HTTP) account() (texts []string) {
	for _, v := range h.values(nil) {
		if v.Secret || v.Kind == "header" && (signInHeader.MatchString(v.Name) || !plainHeader.MatchString(v.Text)) {
			texts = append(texts, v.Text)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// Connection is what an adapter needs to reach its app.
type Connection struct {
	URL     string
	Socket  string // a Unix socket to dial in place of the URL's host, if any
	RootCAs *x509.CertPool
	// Authorize goes around the adapter's transport; see [credentials.Presenter.Transport].
	Authorize func(http.RoundTripper) http.RoundTripper
}

// connect is a type's New, given the constructor of its adapter.
func (h *HTTP) connect(env Env, newAdapter func(Connection) (upstream.Upstream, error)) (upstream.Upstream, error) {
	roots, err := config.ReadRoots(h.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	presenter, err := credentials.New(credentials.Options{
		Name: env.Name, URL: h.URL, Socket: h.socket, Keys: h.Keys, Roots: roots, Vault: env.Vault, SpeaksMCP: h.speaksMCP,
		LooksRandom: func(text string) bool { return len(env.SecretsIn("", text)) > 0 },
	})
	if err != nil {
		return nil, err
	}
	adapter, err := newAdapter(Connection{URL: h.URL, Socket: h.socket, RootCAs: roots, Authorize: presenter.Transport})
	if err != nil {
		return nil, err
	}
	return presenter.Guard(adapter), nil
}
