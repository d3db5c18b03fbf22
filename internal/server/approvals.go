package server

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/notify"
)

func (s *Server) openApprovals(ctx context.Context) (err error) {
	if s.approvals, err = approval.Open(ctx, s.store); err != nil {
		return err
	}
	s.notifier = notify.New(http.DefaultTransport, s.log)
	s.background(s.notifier.Run)
	s.configureApprovals()
	return nil
}

func (s *Server) configureApprovals() {
	s.approvals.Configure(approval.Settings{Wait: s.cfg.Approvals.ClientWait(), PublicURL: s.cfg.PublicURL})
	s.notifier.Configure(notify.Webhook{URL: s.cfg.Notify.Webhook, Format: s.cfg.Notify.Format, Secret: s.cfg.Notify.Secret})
}

// releaseHolds comes after the proxy has its routes.
func (s *Server) releaseHolds(context.Context) error {
	s.atClose(s.approvals.Start(approval.Parts{Do: s.proxy.Do, Owner: s.inbox, Callers: s.oauth, Announce: s.notifier.Announce, Log: s.log}))
	return nil
}
