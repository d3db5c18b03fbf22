// Package site serves apps' own web pages to administrators, each under a host name of its own.
//
// Policy cannot judge what is done in an app's pages, so a site is as strong as the app itself. It opens only
// to a browser that is signed in to the console as an administrator, and only for as long as that holds and Postern is on.
package site

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/server/connlimit"
	"github.com/postern-mcp/postern/internal/store"
)

// recheckEvery bounds how long a WebSocket or a stream outlives the sign-in that opened it.
const recheckEvery = 2 * time.Second

// Console knows who is an administrator. Its errors are those of console.Console.
type Console interface {
	Administrator(r *http.Request) (admin store.Admin, ticket string, err error)
	StillAdministrator(ctx context.Context, ticket, address string) (store.Admin, error)
}

// Audit is the audit log.
type Audit interface {
	Append(event string, fields any) error
	Refused(address, reason string)
}

// Parts is what [Sites] works with.
type Parts struct {
	PublicURL string
	Console   Console
	Audit     Audit
	Box       *seal.Box
	Log       *slog.Logger
	// Off reports whether `postern off` is in force.
	Off func(context.Context) (bool, error)
}

// Sites is all the sites of a server.
type Sites struct {
	Parts
	byName  atomic.Pointer[map[string]*site]
	serving context.Context
	stop    context.CancelFunc
}

type site struct {
	name   string
	config config.Site
	app    *app
}

// New returns a set that has no sites yet.
func New(parts Parts) *Sites {
	s := &Sites{Parts: parts}
	s.byName.Store(&map[string]*site{})
	s.serving, s.stop = context.WithCancel(context.Background())
	return s
}

// Configure puts sites in force. roots holds the authorities of those whose app has one of its own.
func (s *Sites) Configure(sites config.Sites, roots map[string]*x509.CertPool) {
	next := map[string]*site{}
	for name, entry := range sites {
		next[name] = &site{name, *entry, newApp(entry, roots[name], s.Log.With("site", name))}
	}
	for _, old := range *s.byName.Swap(&next) {
		old.app.transport.CloseIdleConnections()
	}
}

// Close ends the requests that are under way, WebSockets included.
func (s *Sites) Close() { s.stop() }

// HostName is a Host header or a TLS server name, in the form of a site's name.
func HostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

func (s *Sites) find(host string) *site {
	sites := *s.byName.Load()
	if len(sites) == 0 {
		return nil
	}
	return sites[HostName(host)]
}

// Has reports whether a Host names a site.
func (s *Sites) Has(host string) bool { return s.find(host) != nil }

// Route returns the origin and the handler of the site that a Host names, or nothing.
func (s *Sites) Route(host string) (origin string, handler http.Handler) {
	found := s.find(host)
	if found == nil {
		return "", nil
	}
	return found.config.Origin, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(found, w, r) })
}

func (s *Sites) serve(to *site, w http.ResponseWriter, r *http.Request) {
	if gate.Embedded(r) {
		s.refuse(to, w, r, errEmbedded)
		return
	}
	if r.URL.Path == arrivalPath {
		s.arrive(to, w, r)
		return
	}
	admin, ticket, err := s.visitor(to, r)
	if err == nil {
		err = s.checkOn(r.Context())
	}
	switch {
	case errors.Is(err, store.ErrNotFound) && opensPage(r):
		s.leaveForConsole(to, w, r)
		return
	case err != nil:
		s.refuse(to, w, r, err)
		return
	}
	connlimit.Vouch(r, admin.ID)
	// The app sets the pace of uploads and streams. A writer that has no deadlines needs none lifted.
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{})

	ctx, end := context.WithCancel(r.Context())
	defer end()
	defer context.AfterFunc(s.serving, end)()
	go func() {
		defer end()
		s.awaitLapse(ctx, to, ticket, gate.Address(r))
	}()
	to.app.ServeHTTP(w, r.WithContext(ctx))
}

// awaitLapse returns once ctx has ended, or the ticket no longer opens the site as it was.
func (s *Sites) awaitLapse(ctx context.Context, to *site, ticket, address string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheckEvery):
		}
		if now := s.find(to.name); now == nil || now.config != to.config {
			return
		}
		if _, err := s.Console.StillAdministrator(ctx, ticket, address); err != nil || s.checkOn(ctx) != nil {
			return
		}
	}
}

var errOff = errors.New("`postern off` is in force")

func (s *Sites) checkOn(ctx context.Context) error {
	off, err := s.Off(ctx)
	if off {
		return errOff
	}
	return err
}

// opensPage tells a browser's tab from a script or an image, which could not follow a sign-in.
func opensPage(r *http.Request) bool {
	mode := r.Header.Get("Sec-Fetch-Mode")
	return r.Method == http.MethodGet && (mode == "navigate" || mode == "" && strings.Contains(r.Header.Get("Accept"), "text/html"))
}
