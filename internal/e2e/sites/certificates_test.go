package sites_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

// namesAt is what the certificate at an origin is for, or empty while there is none that the client trusts.
func (s *server) namesAt(origin string) string {
	s.transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: s.transport}).Head(origin)
	if err != nil {
		return ""
	}
	response.Body.Close()
	return strings.Join(response.TLS.PeerCertificates[0].DNSNames, " ")
}

func TestEachSiteGetsACertificateOfItsOwn(t *testing.T) {
	app, addr := newWebApp(t), harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{TLSAddr: addr, HTTPAddr: harness.FreeAddr(t)})
	s := newServer(t, addr, "")
	s.transport = authority.Transport(addr)
	s.HTTP.Transport = s.transport
	base := fmt.Sprintf("public_url: %s\ntls: {acme: {directory: %q, ca_file: %q, http_listen: \"off\"}}", s.console, authority.Directory, authority.CAFile) + consoletest.Auth
	s.WriteConfig(base + strings.Replace(app.sites(), siteName+": {upstream: app}, ", "", 1))
	s.Start()
	harness.Eventually(t, "the first certificates", func() bool { return s.namesAt(s.console) == consoleName && s.namesAt(s.other) == otherName })
	s.WriteConfig(base + app.sites())
	s.Reload()
	harness.Eventually(t, "the added site's certificate", func() bool { return s.namesAt(s.site) == siteName })
	s.echoing(t, s.administrator(t))
}

func TestASitesCertificateFiles(t *testing.T) {
	t.Parallel()
	const name = "own.postern.test"
	app := newWebApp(t)
	with := func(keys string) string {
		return consoletest.Auth + strings.Replace(app.sites(), "sites: {", "sites: {"+name+": {upstream: app"+keys+"}, ", 1)
	}
	s := newServer(t, harness.FreeAddr(t), with(""))
	for keys, mend := range map[string]string{"": "is not for this name", ", cert_file: cert.pem, key_file: key.pem": "not " + name} {
		s.WriteConfig(s.base + with(keys))
		if out := s.Run("check"); out.Code == 0 || !strings.Contains(out.Stderr, mend) {
			t.Errorf("with %q, check says %+v", keys, out)
		}
	}
	certificate, key := harness.Certificate(t, time.Now().Add(time.Hour), name)
	s.WriteFile("own.pem", certificate)
	s.WriteFile("own.key", key)
	s.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(certificate))
	s.WriteConfig(s.base + with(", cert_file: own.pem, key_file: own.key"))
	s.Start()
	if own, shared := s.namesAt(strings.Replace(s.site, siteName, name, 1)), s.namesAt(s.site); own != "localhost "+name || !strings.Contains(shared, siteName) {
		t.Errorf("the certificates are for %q and %q", own, shared)
	}
}
