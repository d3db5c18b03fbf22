// Package acmetest runs Pebble, Let's Encrypt's test authority, in process. Its
// own DNS server gives every name the address 127.0.0.1.
package acmetest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"
)

// Options says where the authority looks for each challenge's answer, in place
// of ports 80 and 443.
type Options struct {
	HTTPAddr, TLSAddr string
	Lifetime          time.Duration // of a certificate; zero for Pebble's default
	// Profiles are offered besides the default. Pebble picks one at random for an order that names none.
	Profiles map[string]ca.Profile
	// ExternalAccounts holds MAC keys in base64url, by key ID. If there are any, an account needs one.
	ExternalAccounts map[string]string
}

// Authority is a running Pebble.
type Authority struct {
	Directory string
	CAFile    string         // the root of the directory's own TLS
	Roots     *x509.CertPool // the same
	issuing   *x509.CertPool

	// RefuseNext is how many of the next orders fail, as an outage at the authority would have it.
	RefuseNext atomic.Int32
}

// Start runs an authority until the test ends.
func Start(t *testing.T, options Options) *Authority {
	t.Helper()
	t.Setenv("PEBBLE_VA_NOSLEEP", "1")
	t.Setenv("PEBBLE_WFE_NONCEREJECT", "0")
	t.Setenv("PEBBLE_AUTHZREUSE", "0")

	quiet, state := log.New(io.Discard, "", 0), db.NewMemoryStore()
	profiles := map[string]ca.Profile{"default": {ValidityPeriod: uint64(options.Lifetime.Seconds())}}
	maps.Copy(profiles, options.Profiles)
	issuer := ca.New(quiet, state, "", "ecdsa", 0, 1, profiles)
	validator := va.New(quiet, port(options.HTTPAddr), port(options.TLSAddr), false, serveDNS(t), state)
	front := wfe.New(quiet, state, validator, issuer, []string{"pebble.test"}, false, len(options.ExternalAccounts) > 0, 0, 0)
	for id, key := range options.ExternalAccounts {
		if err := state.AddExternalAccountKeyByID(id, key); err != nil {
			t.Fatal(err)
		}
	}
	var a *Authority
	handler := front.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/order-plz" && a.RefuseNext.Add(-1) >= 0 {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, `{"type":"urn:ietf:params:acme:error:unauthorized","status":403}`)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	a = &Authority{
		Directory: server.URL + wfe.DirectoryPath,
		CAFile:    filepath.Join(t.TempDir(), "directory.pem"),
		Roots:     x509.NewCertPool(),
		issuing:   x509.NewCertPool(),
	}
	a.Roots.AddCert(server.Certificate())
	a.issuing.AddCert(issuer.GetRootCert(0).Cert)
	if err := os.WriteFile(a.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return a
}

// Transport trusts only what the authority has issued, and dials addr whatever the URL's host.
func (a *Authority) Transport(addr string) *http.Transport {
	return &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: a.issuing},
		ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
}

func port(addr string) int {
	return int(netip.MustParseAddrPort(addr).Port())
}

func serveDNS(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	answer := func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply) // a lost answer fails the challenge
	}
	go func() { _ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(answer)) }() // ends with the listener
	return listener.Addr().String()
}
