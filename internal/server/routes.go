package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/server/site"
	"github.com/postern-mcp/postern/policy"
)

// setRoutes builds the routes, and the gate before them, for the configuration in force.
func (s *Server) setRoutes() {
	mux := http.NewServeMux()
	// With and without the slash, because clients lose their headers on a redirect.
	for _, pattern := range []string{"/mcp", "/mcp/"} {
		mux.Handle(pattern, s.whileOpen(s.proxy))
	}
	for _, pattern := range []string{"/oauth", "/oauth/", "/.well-known", "/.well-known/"} {
		mux.Handle(pattern, s.whileOpen(s.oauth))
	}
	s.routeConsole(mux)
	mux.HandleFunc("GET "+site.EntrancePath, s.sites.ServeEntrance)
	mux.HandleFunc(inbox.SendButtonRoute, s.inbox.ServeSendButton)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, "") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { answerProbe(w, s.unready(r.Context())) })

	routes := gate.New(gate.Options{
		Decide: func(ctx context.Context, in *policy.HTTPInput) (*policy.Decision, error) {
			return s.policy.Current().HTTP(ctx, in)
		},
		Refused:        s.countedAudit().Refused,
		TrustedProxies: s.cfg.Proxies(),
		ProxiesOnly:    s.cfg.TLS == nil,
		HSTS:           strings.HasPrefix(s.cfg.PublicURL, "https://"),
		Site:           s.sites.Route,
		Log:            s.log,
	}, s.shieldConsole(mux))
	s.routes.Store(&routes)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.open.Add(1)
	defer s.open.Add(-1)
	s.underWay.Add(1)
	if s.draining.Load() || r.Method == http.MethodGet && (strings.HasPrefix(r.URL.Path, "/mcp") || s.sites.Has(r.Host)) {
		s.underWay.Add(-1) // it can start no call, and must not put off the exit
	} else {
		defer s.underWay.Add(-1)
	}
	(*s.routes.Load()).ServeHTTP(w, r)
}

// whileOpen hides a route while Postern is off, or nobody could sign in.
func (s *Server) whileOpen(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.signIn.Open() {
			next.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
}

// unready says what keeps the server from taking calls. Anyone may ask, so it gives no detail.
func (s *Server) unready(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if s.draining.Load() {
		return "draining"
	}
	trouble := "the store cannot be read"
	_, err := s.signIn.Access(ctx)
	if err == nil {
		trouble, err = "the store cannot be written", s.store.Writable(ctx)
	}
	if err != nil {
		s.unreadyLog.Do(func() { s.log.Error("/readyz fails, because "+trouble, "error", err) })
		return trouble
	}
	if s.audit.Ready() != nil {
		return "the audit log cannot be written"
	}
	return ""
}

func answerProbe(w http.ResponseWriter, trouble string) {
	w.Header().Set("Cache-Control", "no-store")
	if trouble != "" {
		http.Error(w, trouble, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}
