package certs

import (
	"cmp"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
)

const publicURL = "https://mcp.postern.test"

// serveACME serves TLS on addr with a certificate from the authority, until stop is called.
func serveACME(t *testing.T, authority *acmetest.Authority, addr string, options ACMEOptions) (stop func()) {
	t.Helper()
	_, stop = startACME(t, authority, addr, options)
	return stop
}

func startACME(t *testing.T, authority *acmetest.Authority, addr string, options ACMEOptions) (_ *ACME, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	options.PublicURL, options.Addr = cmp.Or(options.PublicURL, publicURL), listener.Addr().(*net.TCPAddr)
	options.Directory, options.Roots = authority.Directory, authority.Roots
	options.Log = slog.New(slog.DiscardHandler)
	acme, err := StartACME(options)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.NotFoundHandler(), TLSConfig: acme.TLSConfig(), ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0)}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends with Close
	return acme, func() {
		server.Close()
		acme.Close()
	}
}

// served waits for a verified HTTP/2 exchange, and returns its certificate.
func served(t *testing.T, authority *acmetest.Authority, addr string) *x509.Certificate {
	t.Helper()
	return servedAt(t, authority, addr, publicURL)
}

func servedAt(t *testing.T, authority *acmetest.Authority, addr, url string) (leaf *x509.Certificate) {
	t.Helper()
	transport := authority.Transport(addr)
	defer transport.CloseIdleConnections()
	harness.Eventually(t, "a certificate", func() bool {
		response, err := (&http.Client{Transport: transport}).Get(url)
		if err != nil {
			return false
		}
		response.Body.Close()
		if response.ProtoMajor != 2 {
			t.Errorf("served over %s", response.Proto)
		}
		leaf = response.TLS.PeerCertificates[0]
		return true
	})
	return leaf
}

func TestTLSALPNCarriesOnWhenTheHTTPPortIsTaken(t *testing.T) {
	taken := httptest.NewServer(http.NotFoundHandler())
	defer taken.Close()
	addr, httpAddr := harness.FreeAddr(t), taken.Listener.Addr().String()
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: httpAddr, TLSAddr: addr})
	options := ACMEOptions{HTTPListen: httpAddr, Dir: t.TempDir()}
	stop := serveACME(t, authority, addr, options)
	first := served(t, authority, addr)
	stop()

	defer serveACME(t, authority, addr, options)()
	if !served(t, authority, addr).Equal(first) {
		t.Error("a restart asked for a new certificate")
	}
}

func TestHTTPChallenge(t *testing.T) {
	// The authority looks for TLS-ALPN where no certificate is, as behind a load balancer.
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	addr, httpAddr := harness.FreeAddr(t), harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: httpAddr, TLSAddr: elsewhere.Listener.Addr().String()})
	defer serveACME(t, authority, addr, ACMEOptions{HTTPListen: httpAddr, Dir: t.TempDir(), Email: "ops@example.com"})()
	served(t, authority, addr)

	request, _ := http.NewRequest(http.MethodGet, "http://"+httpAddr+"/mcp", nil)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if got := response.Header.Get("Location"); got != publicURL+"/mcp" {
		t.Errorf("HTTP redirects to %q", got)
	}
}

func TestRenewal(t *testing.T) {
	addr := harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: harness.FreeAddr(t), TLSAddr: addr, Lifetime: 6 * time.Second})
	defer serveACME(t, authority, addr, ACMEOptions{Dir: t.TempDir(), renewCheck: 500 * time.Millisecond})()
	first := served(t, authority, addr)
	harness.Eventually(t, "a renewed certificate", func() bool { return served(t, authority, addr).NotAfter.After(first.NotAfter) })
}

// certmagic waits a minute before it turns to staging, and has no setting for that.
//
//go:linkname retryIntervals github.com/caddyserver/certmagic.retryIntervals
var retryIntervals []time.Duration

func init() { retryIntervals[0] = 10 * time.Millisecond }

func TestKeepsTryingWhenStagingSucceedsAndProductionFails(t *testing.T) {
	addr := harness.FreeAddr(t)
	where := acmetest.Options{HTTPAddr: harness.FreeAddr(t), TLSAddr: addr}
	production, staging := acmetest.Start(t, where), acmetest.Start(t, where)
	production.RefuseNext.Store(2) // the first order, and the one that follows staging's success
	defer serveACME(t, production, addr, ACMEOptions{Dir: t.TempDir(), staging: staging.Directory, firstPause: 10 * time.Millisecond})()
	served(t, production, addr)
	if staging.RefuseNext.Load() == 0 {
		t.Error("staging got no order")
	}
}

func TestRedirectNeverLeavesThePublicOrigin(t *testing.T) {
	public, _ := url.Parse(publicURL + ":8443")
	for target, want := range map[string]string{
		"http://other.example/a%2Fb?c=d":    "/a%2Fb?c=d",
		"http://other.example//b.example/x": "//b.example/x",
		"/@b.example":                       "/@b.example",
	} {
		w := httptest.NewRecorder()
		redirect(public, func(string) bool { return false }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		if got := w.Header().Get("Location"); w.Code != http.StatusPermanentRedirect || got != public.String()+want {
			t.Errorf("%s: %d to %s", target, w.Code, got)
		}
	}
	w := httptest.NewRecorder()
	redirect(public, func(string) bool { return false }).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/mcp", nil))
	if w.Code != http.StatusBadRequest {
		t.Errorf("a call in the clear got %d", w.Code)
	}
}
