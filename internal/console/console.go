// Package console is the administrator's pages at /console. They are rendered
// on the server, and load nothing from anywhere else.
package console

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const home = "/console"

// Parts is what a [Console] works with.
type Parts struct {
	Store   *store.Store
	Guard   *auth.Guard // for its throttle, audit log and service log
	Policy  *policy.Engine
	Monitor *policytool.Monitor
	Inbox   *inbox.Inbox
	Version string
	SignIns SignIns

	Records   Records
	Ledger    *ledger.Ledger
	Approvals *approval.Service
	// AuditReady says why the audit log cannot be written.
	AuditReady func() error
	// Probe asks an upstream how many tools it has.
	Probe func(ctx context.Context, upstream string) (int, error)
	// Relist has an upstream list its tools now, so that they are compared with their pins.
	Relist func(ctx context.Context, upstream string) error
	// EndConnection ends a caller's own connection to an upstream.
	EndConnection func(ctx context.Context, caller, upstream, reason string) error
	// Certificate is the one that is served under a name, or nil if Postern does not end TLS.
	Certificate func(host string) *x509.Certificate
}

// SignIns is the authorization server.
type SignIns interface {
	Roster() *idp.Roster
	// Standing says until when a grant works, or else why it does not now.
	Standing(ctx context.Context, g *store.Grant, address string) (until time.Time, shutOut string, err error)
}

// Console handles /console.
type Console struct {
	Parts
	box      *seal.Box
	mux      *http.ServeMux
	sections []section
	settings atomic.Pointer[settings]
	traffic  traffic
	probes   probes

	photos     *fetch.Client
	photoSlots chan struct{}
}

// settings is what a reload can change.
type settings struct {
	cfg     *config.Config
	issuers idp.Issuers
}

// section is an entry of the navigation, and the pages under its path.
type section struct {
	Title, Path string
	Icon        string                    // the d of an SVG path, stroked, in a box of 24
	waiting     func(*visit) (int, error) // optional: how many things there need a person
	waitingAt   func(*visit) string       // optional: where the entry leads while some do
}

// New returns a console, which answers 404 until [Console.Configure] gives it a way to sign in.
func New(ctx context.Context, parts Parts) (*Console, error) {
	key, err := parts.Store.Key(ctx, "console")
	if err != nil {
		return nil, err
	}
	c := &Console{Parts: parts, mux: http.NewServeMux(), photos: fetch.New(fetch.PublicOnly()), photoSlots: make(chan struct{}, photosAtOnce)}
	if c.box, err = seal.New(key); err != nil {
		return nil, err
	}
	c.addAssets()
	c.addSignIn()
	c.handleFor(viewer, home+"/", (*visit).notFound)

	// In the order of the navigation.
	c.addOverview()
	c.addActivity()
	c.addApprovals()
	c.addFlows()
	c.addInbox()
	c.addClients()
	c.addPeople()
	c.addTools()
	c.addAccess()
	c.addPolicy()
	c.addDiagnostics()
	return c, nil
}

// Configure applies cfg. Sessions that it no longer allows end at once.
func (c *Console) Configure(cfg *config.Config, issuers idp.Issuers) {
	c.settings.Store(&settings{cfg, issuers})
}

// providers are those through which someone may get a role.
func (c *Console) providers(s *settings) idp.Issuers {
	return slices.DeleteFunc(slices.Clone(s.issuers), func(i *idp.Issuer) bool {
		return i.Login == nil || len(i.Login.AdminGroups) == 0 && !c.Policy.Current().GivesRoles()
	})
}

// Enabled reports whether anyone could sign in.
func (c *Console) Enabled() bool {
	s := c.settings.Load()
	return s != nil && (s.cfg.Auth.AdminPassword != "" || len(c.providers(s)) > 0)
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !c.Enabled():
		http.NotFound(w, r)
	case r.URL.Path == home+"/":
		htmlpage.Redirect(w, home)
	default:
		c.mux.ServeHTTP(w, r)
	}
}

func (c *Console) addSection(s section) {
	c.sections = append(c.sections, s)
}
