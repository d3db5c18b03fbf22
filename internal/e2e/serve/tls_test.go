package serve_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
)

const domain = "mcp.postern.test"

// useDomain makes the harness a client that knows only the name and the authority.
func useDomain(s *harness.Server, authority *acmetest.Authority) {
	_, port, _ := net.SplitHostPort(s.Addr)
	s.URL = "https://" + net.JoinHostPort(domain, port)
	s.HTTP.Transport = authority.Transport(s.Addr)
}

// served asks for /healthz on a new connection, and returns nil if the handshake fails.
func served(s *harness.Server) *http.Response {
	s.HTTP.CloseIdleConnections()
	response, err := s.HTTP.Get(s.URL + "/healthz")
	if err != nil {
		return nil
	}
	response.Body.Close()
	return response
}

func awaitCertificate(t *testing.T, s *harness.Server) (response *http.Response) {
	t.Helper()
	harness.Eventually(t, "a trusted certificate", func() bool {
		response = served(s) //nolint:bodyclose // served has closed it
		return response != nil
	})
	return response
}

func TestOneCommandGetsACertificateByTLSALPN(t *testing.T) {
	app, addr := newApp(t), harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{TLSAddr: addr, HTTPAddr: harness.FreeAddr(t)})
	s := harness.Start(t, harness.Options{Addr: addr, Env: []string{"POSTERN_PASSWORD=" + harness.Password}, Args: []string{
		"--upstream", app.URL, "--domain", domain, "--listen", addr,
		"--acme-directory", authority.Directory, "--acme-ca-file", authority.CAFile, "--acme-http-listen", "off",
	}})
	useDomain(s, authority)
	first := awaitCertificate(t, s) //nolint:bodyclose // closed already
	if first.ProtoMajor != 2 {
		t.Errorf("spoke %s, want HTTP/2", first.Proto)
	}
	for _, revision := range harness.Revisions {
		wantRule(t, s.Connect(harness.Client{Revision: revision}), "echo", `{"text":"hi"}`, "")
	}
	wantCalls(t, app, "echo", "echo")
	wantHeader(t, echo(s, bearer("wrong")), "Strict-Transport-Security", "max-age=31536000")
	if got := s.MustRun("connect", "codex"); !strings.Contains(got, s.URL+"/mcp") {
		t.Errorf("connect does not know the URL:\n%s", got)
	}

	s.Restart()
	second := awaitCertificate(t, s) //nolint:bodyclose // closed already
	if !second.TLS.PeerCertificates[0].Equal(first.TLS.PeerCertificates[0]) {
		t.Error("the restart ordered another certificate")
	}
}

func TestCertificateByHTTPChallengeAndRedirect(t *testing.T) {
	app, addr, plainAddr := newApp(t), harness.FreeAddr(t), harness.FreeAddr(t)
	// The authority looks for the TLS-ALPN answer where nothing listens.
	authority := acmetest.Start(t, acmetest.Options{TLSAddr: harness.FreeAddr(t), HTTPAddr: plainAddr})
	_, port, _ := net.SplitHostPort(addr)
	s := harness.Start(t, harness.Options{Addr: addr, Config: app.Config() + fmt.Sprintf(`
		public_url: https://%s:%s
		tls:
		  acme: {email: ops@example.com, directory: %q, ca_file: %q, http_listen: %q}`,
		domain, port, authority.Directory, authority.CAFile, plainAddr)})
	useDomain(s, authority)
	awaitCertificate(t, s) //nolint:bodyclose // closed already
	wantRule(t, s.Connect(harness.Client{}), "echo", `{"text":"hi"}`, "")

	plain := harness.New(t, harness.Options{Addr: plainAddr})
	moved := plain.Do(http.MethodGet, "/oauth/login?a=1", "", "Host: elsewhere.example")
	if want := s.URL + "/oauth/login?a=1"; moved.Status != http.StatusPermanentRedirect || moved.Header.Get("Location") != want {
		t.Errorf("got %d to %q, want 308 to %q", moved.Status, moved.Header.Get("Location"), want)
	}
	wantStatus(t, echo(plain), http.StatusBadRequest, "not encrypted")
	wantCalls(t, app, "echo")
}

func TestCertificateFilesReload(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	oldCert, oldKey := harness.Certificate(t, time.Now().Add(time.Hour))
	newCert, newKey := harness.Certificate(t, time.Now().Add(2*time.Hour))
	s := harness.Start(t, harness.Options{
		Config: app.Config() + "tls: {cert_file: cert.pem, key_file: key.pem}",
		Files:  map[string]string{"cert.pem": oldCert, "key.pem": oldKey},
	})
	s.URL = "https://" + s.Addr
	trust := func(certificate string) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(certificate))
		s.HTTP.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	}
	trust(oldCert)
	before := s.Connect(harness.Client{})

	s.WriteFile("cert.pem", newCert)
	harness.Eventually(t, "a complaint about the pair", func() bool {
		if served(s) == nil { //nolint:bodyclose // closed already
			t.Fatal("half a renewal stopped the old certificate from being served")
		}
		return strings.Contains(s.Log(), "keeping the old certificate")
	})
	wantRule(t, before, "echo", `{"text":"hi"}`, "")

	s.WriteFile("key.pem", newKey)
	trust(newCert)
	if response := awaitCertificate(t, s); response.ProtoMajor != 2 { //nolint:bodyclose // closed already
		t.Errorf("spoke %s, want HTTP/2", response.Proto)
	}
	wantRule(t, s.Connect(harness.Client{}), "echo", `{"text":"hi"}`, "")

	s.URL = "http://" + s.Addr
	wantStatus(t, s.Do(http.MethodGet, "/healthz", ""), http.StatusBadRequest, "HTTPS")
}

func TestHSTSFollowsThePublicURL(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	tunnel := harness.Start(t, harness.Options{Config: app.Config() + "public_url: https://mcp.example.com"})
	wantHeader(t, echo(tunnel), "Strict-Transport-Security", "max-age=")
	local := harness.Start(t, harness.Options{Config: app.Config()})
	if got := echo(local).Header.Get("Strict-Transport-Security"); got != "" {
		t.Errorf("plain HTTP on loopback has HSTS: %s", got)
	}
}
