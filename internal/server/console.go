package server

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/console"
)

func (s *Server) openConsole(ctx context.Context) (err error) {
	var records console.Records = s.audit
	if s.store.Shared() {
		records = audit.Shared{Store: s.store}
	}
	s.console, err = console.New(ctx, console.Parts{
		Store:   s.store,
		Guard:   s.signIn,
		Policy:  s.policy,
		Monitor: s.monitor,
		Inbox:   s.inbox,
		Version: s.version,
		SignIns: s.oauth,

		Records:       records,
		Ledger:        s.ledger,
		Approvals:     s.approvals,
		AuditReady:    s.audit.Ready,
		Probe:         s.proxy.Probe,
		Relist:        s.proxy.Relist,
		EndConnection: s.vault.End,
		Certificate:   s.certificate,
	})
	return err
}

// routeConsole is not behind the off switch, because the console is where to undo it.
func (s *Server) routeConsole(mux *http.ServeMux) {
	s.monitor.Configure(s.cfg)
	s.console.Configure(s.cfg, s.oauth.Issuers())
	mux.Handle("/console", s.console)
	mux.Handle("/console/", s.console)
}
