// Package doctor connects to an MCP server as a client would, one step at a
// time, and says which step fails and how to mend it.
package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/status"
)

// DefaultTimeout is how long one step may take.
const DefaultTimeout = 20 * time.Second

// Options says what to examine, and with which credentials.
type Options struct {
	URL string

	// With a client, the doctor gets its own token by client_credentials.
	ClientID, ClientSecret string
	SecretInBody           bool   // rather than as the issuer's metadata prefers
	Issuer                 string // which one knows the client
	Scopes                 []string
	// Bearer is a password or token to use in place of a client.
	Bearer string
	// Audience is the aud to expect, where that is not the endpoint's URL.
	Audience string

	Roots   *x509.CertPool // nil for the system's
	Timeout time.Duration
	Version string
	// Resolve and Dial are the only ways to the network. Nil means the system's.
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Status, if set, asks the Postern on this machine that serves the URL.
	Status func(context.Context) (status.Report, error)
	// Progress, if set, is told of each step as it ends.
	Progress func(Step)
}

// exam is one run. Each step leaves what it learnt for the later ones.
type exam struct {
	Options
	endpoint  *url.URL
	transport *http.Transport
	step      *Step

	addresses   []netip.Addr
	reached     string // the address that answered, with its port
	isMCP       bool
	isOpen      bool // it answered without a token
	metadataURL string
	advertised  *url.URL // the server's own idea of its URL, if that has another origin
	resource    string
	listed      []string // the issuers that the endpoint names
	issuers     []*issuer
	token       string
	jwt         *accessToken // nil if the token is opaque
	keys        []publishedKey
	session     *mcp.ClientSession
	sent        *authorized
	passed      map[string]bool
}

// Run examines a server. Its error is about the options; what is wrong with the
// server is in the report.
func Run(ctx context.Context, options Options) (*Report, error) {
	endpoint, err := parseEndpoint(options.URL)
	if err != nil {
		return nil, err
	}
	e := &exam{Options: options, endpoint: endpoint, passed: map[string]bool{}}
	e.Timeout = cmp.Or(e.Timeout, DefaultTimeout)
	if e.Resolve == nil {
		e.Resolve = net.DefaultResolver.LookupNetIP
	}
	if e.Dial == nil {
		e.Dial = new(net.Dialer).DialContext
	}
	e.transport = &http.Transport{
		DialContext: e.dial, TLSClientConfig: &tls.Config{RootCAs: e.Roots}, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 64 << 10,
	}
	defer e.close()

	report := &Report{URL: e.address(), OK: true}
	for _, c := range e.checks() {
		e.step = &Step{Name: c.name, Title: c.title, Status: NotReached, Findings: []Finding{}}
		if c.ready() {
			e.step.Status = Pass
			stepCtx, cancel := context.WithTimeout(ctx, e.Timeout)
			c.run(stepCtx)
			cancel()
		}
		e.passed[c.name] = e.step.Status == Pass
		report.OK = report.OK && e.step.Status != Fail
		report.Steps = append(report.Steps, *e.step)
		if e.Progress != nil {
			e.Progress(*e.step)
		}
	}
	return report, nil
}

type check struct {
	name, title string
	ready       func() bool
	run         func(context.Context)
}

func (e *exam) checks() []check {
	after := func(name string) func() bool { return func() bool { return e.passed[name] } }
	checks := []check{
		{"dns", "DNS", func() bool { return true }, e.checkDNS},
		{"tls", "TLS", after("dns"), e.checkTLS},
		{"challenge", "401 challenge", after("tls"), e.checkChallenge},
		{"discovery", "Discovery", func() bool { return e.isMCP && (!e.isOpen || e.ClientID != "") }, e.checkDiscovery},
		{"hosted", "Hosted clients", after("tls"), e.checkHosted},
		{"token", "1 Get a token", func() bool { return e.isMCP && e.Bearer != "" || e.ClientID != "" && len(e.issuers) > 0 }, e.getToken},
		{"claims", "2 Decode claims", after("token"), e.checkClaims},
		{"keys", "3 Fetch key sets", e.knowsTokenIssuer, e.fetchKeys},
		{"kid", "4 Find the key", after("keys"), e.checkSignature},
		{"audience", "5 Audience", after("kid"), e.checkAudience},
		{"handshake", "6 MCP handshake", e.mayConnect, e.checkHandshake},
		{"tools", "7 List tools", after("handshake"), e.checkTools},
	}
	if e.Status != nil {
		checks = append(checks, check{"apps", "Apps behind it", func() bool { return true }, e.checkApps})
	}
	return checks
}

func (e *exam) knowsTokenIssuer() bool {
	return e.passed["claims"] && slices.ContainsFunc(e.issuers, func(i *issuer) bool { return i.Issuer == e.jwt.Issuer })
}

// mayConnect keeps from the endpoint a token that was issued for another.
func (e *exam) mayConnect() bool {
	switch {
	case e.token == "":
		return e.isOpen && e.ClientID == ""
	case e.jwt == nil:
		return true
	}
	return e.passed["audience"] || e.passed["claims"] && len(e.issuers) == 0
}

func (e *exam) close() {
	if e.session != nil {
		e.session.Close()
	}
	e.transport.CloseIdleConnections()
}
