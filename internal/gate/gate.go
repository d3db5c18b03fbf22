// Package gate is what every HTTP request passes before sign-in: it finds the
// client's address, asks postern.http, and sets the CORS and HSTS headers.
package gate

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/policy"
)

// Options holds the parts that the gate needs.
type Options struct {
	// Decide evaluates postern.http.
	Decide func(context.Context, *policy.HTTPInput) (*policy.Decision, error)
	// Refused is told of each refusal, for the audit log.
	Refused        func(address, reason string)
	TrustedProxies []netip.Prefix
	// ProxiesOnly refuses peers on other machines that are not trusted proxies.
	// It keeps a plain HTTP listener from being used around its proxy.
	ProxiesOnly bool
	HSTS        bool
	// Site, if set, returns the origin and the handler of the site that a Host names, or nothing.
	Site func(host string) (string, http.Handler)
	Log  *slog.Logger
}

type gate struct {
	Options
	next     http.Handler
	failures rate.Sometimes // strangers can cause these, so they cannot each be logged
}

// New puts the gate in front of next.
func New(options Options, next http.Handler) http.Handler {
	return &gate{Options: options, next: next, failures: rate.Sometimes{Interval: 10 * time.Second}}
}

// Shared by all responses. Header.Add cannot change them, as they have no spare capacity.
var (
	hsts    = []string{"max-age=31536000"}
	nosniff = []string{"nosniff"}
)

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var siteOrigin string
	var site http.Handler
	if g.Site != nil {
		siteOrigin, site = g.Site(r.Host)
	}
	header := w.Header()
	if site == nil { // an app may depend on sniffing
		header["X-Content-Type-Options"] = nosniff
	}
	if g.HSTS {
		header["Strict-Transport-Security"] = hsts
	}

	address := peerAddress(r)
	if proxies := networks(g.TrustedProxies); len(proxies) > 0 {
		peer, _ := netip.ParseAddr(address)
		if g.ProxiesOnly && !peer.IsLoopback() && !proxies.contain(peer) && (site != nil || !isProbe(r)) {
			g.refuse(w, address, policy.Denial{Rule: "untrusted-peer",
				Message: "This port is plain HTTP, for the proxies in trusted_proxies only. Connect to the public URL."})
			return
		}
		if client := proxies.client(peer, r.Header["X-Forwarded-For"]); client != peer {
			address = client.String()
			r = r.WithContext(context.WithValue(r.Context(), addressKey{}, address))
		}
	}

	origin := originOf(r)
	decision, err := g.Decide(r.Context(), &policy.HTTPInput{
		Method: r.Method, Path: r.URL.Path, Host: r.Host, Origin: origin, Address: address, Site: siteOrigin,
	})
	switch {
	case err != nil:
		if r.Context().Err() == nil {
			g.failures.Do(func() { g.Log.Error("postern.http failed, so requests are refused", "error", err) })
		}
		g.refuse(w, address, policy.Denial{Rule: "policy-error",
			Message: "The policy could not decide on this request. The cause is in Postern's log."})
	case len(decision.Denials) > 0:
		g.refuse(w, address, decision.Denials[0])
	case site != nil:
		site.ServeHTTP(w, r)
	case origin != "" && answerCORS(w, r, origin):
	default:
		g.next.ServeHTTP(w, r)
	}
}

// isProbe lets a node's health checks in, which come around the proxy and carry no secret.
func isProbe(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && (r.URL.Path == "/healthz" || r.URL.Path == "/readyz")
}

// refuse answers in the shape of an OAuth error, which every route's clients can show.
func (g *gate) refuse(w http.ResponseWriter, address string, denial policy.Denial) {
	g.Refused(address, denial.Rule)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusForbidden)
	_ = json.NewEncoder(w).Encode(struct { // a client that has left needs no answer
		Error       string `json:"error"`
		Description string `json:"error_description"`
		Rule        string `json:"rule"`
	}{"access_denied", denial.Message, denial.Rule})
}
