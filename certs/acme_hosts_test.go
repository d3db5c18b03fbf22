package certs

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
)

func TestAnIPAddressByEitherChallenge(t *testing.T) {
	const sixDays = 160 * time.Hour
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	for _, challenge := range []string{"http-01", "tls-alpn-01"} {
		t.Run(challenge, func(t *testing.T) {
			addr := harness.FreeAddr(t)
			options := ACMEOptions{PublicURL: "https://" + addr, Profile: "shortlived", Dir: t.TempDir()}
			where := acmetest.Options{
				HTTPAddr: harness.FreeAddr(t), TLSAddr: addr,
				Profiles: map[string]ca.Profile{"shortlived": {ValidityPeriod: uint64(sixDays.Seconds())}},
			}
			if challenge == "http-01" {
				options.HTTPListen, where.TLSAddr = where.HTTPAddr, elsewhere.Listener.Addr().String()
			}
			authority := acmetest.Start(t, where)
			defer serveACME(t, authority, addr, options)()
			leaf := servedAt(t, authority, addr, options.PublicURL)
			if len(leaf.IPAddresses) != 1 || leaf.NotAfter.Sub(leaf.NotBefore) > sixDays {
				t.Errorf("the certificate is for %v, from %v to %v", leaf.IPAddresses, leaf.NotBefore, leaf.NotAfter)
			}
		})
	}
}

func TestLetsEncryptIsAskedForItsShortProfileForAnAddressAlone(t *testing.T) {
	for _, test := range []struct {
		options    ACMEOptions
		host, want string
	}{
		{ACMEOptions{}, "192.0.2.1", "shortlived"},
		{ACMEOptions{Directory: "https://acme-staging-v02.api.letsencrypt.org/directory"}, "2001:db8::1", "shortlived"},
		{ACMEOptions{}, "mcp.example.com", ""},
		{ACMEOptions{Directory: "https://ca.example/acme"}, "192.0.2.1", ""},
		{ACMEOptions{Profile: "other"}, "192.0.2.1", "other"},
	} {
		if got := profile(test.options, test.host); got != test.want {
			t.Errorf("%s at %q: the profile is %q", test.host, test.options.Directory, got)
		}
	}
}

func TestExternalAccountBinding(t *testing.T) {
	addr, key := harness.FreeAddr(t), base64.RawURLEncoding.EncodeToString([]byte(rand.Text()+rand.Text()))
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: harness.FreeAddr(t), TLSAddr: addr, ExternalAccounts: map[string]string{"ops": key}})
	defer serveACME(t, authority, addr, ACMEOptions{Dir: t.TempDir(), Account: &ExternalAccount{KeyID: "ops", MACKey: key}})()
	served(t, authority, addr)
}

func TestOtherHostsComeAndGo(t *testing.T) {
	const site = "kanna.postern.test"
	addr, httpAddr := harness.FreeAddr(t), harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: httpAddr, TLSAddr: addr})
	acme, stop := startACME(t, authority, addr, ACMEOptions{HTTPListen: httpAddr, Dir: t.TempDir()})
	defer stop()
	redirected := func() string {
		request, _ := http.NewRequest(http.MethodGet, "http://"+httpAddr+"/chat", nil)
		request.Host = site
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		return response.Header.Get("Location")
	}

	acme.SetOtherHosts([]string{site})
	first := servedAt(t, authority, addr, "https://"+site)
	if first.Equal(served(t, authority, addr)) {
		t.Error("the two hosts share a certificate")
	}
	if got := redirected(); got != "https://"+site+"/chat" {
		t.Errorf("HTTP redirects to %q", got)
	}

	acme.SetOtherHosts(nil)
	if got := redirected(); got != publicURL+"/chat" {
		t.Errorf("HTTP still redirects to %q", got)
	}
	conn, _ := net.Pipe()
	defer conn.Close()
	harness.Eventually(t, "no certificate", func() bool {
		_, err := acme.TLSConfig().GetCertificate(&tls.ClientHelloInfo{ServerName: site, Conn: conn})
		return err != nil
	})

	acme.SetOtherHosts([]string{site})
	if !servedAt(t, authority, addr, "https://"+site).Equal(first) {
		t.Error("the stored certificate was not used")
	}
}
