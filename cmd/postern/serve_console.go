package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/console"
)

func (s *server) openConsole(ctx context.Context) (err error) {
	var records console.Records = s.audit
	if s.store.Shared() {
		records = audit.Shared{Store: s.store}
	}
	s.console, err = console.New(ctx, console.Parts{
		Store:   s.store,
		Guard:   s.signIn.Guard,
		Policy:  s.policy,
		Inbox:   s.inbox,
		Version: version(),

		Records:     records,
		Ledger:      s.ledger,
		Approvals:   s.approvals,
		AuditReady:  s.audit.Ready,
		Probe:       s.proxy.Probe,
		Certificate: s.certificate,
	})
	return err
}

// routeConsole is not behind the off switch, because the console is where to undo it.
func (s *server) routeConsole(mux *http.ServeMux) {
	s.console.Configure(s.cfg, s.signIn.oauth.Issuers())
	mux.Handle("/console", s.console)
	mux.Handle("/console/", s.console)
}

// certificate is the one that a client would get now.
func (s *server) certificate(host string) *x509.Certificate {
	config := s.http.TLSConfig
	if config == nil || config.GetCertificate == nil {
		return nil
	}
	served, err := config.GetCertificate(&tls.ClientHelloInfo{ServerName: host})
	if err != nil {
		return nil
	}
	return served.Leaf
}
