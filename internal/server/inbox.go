package server

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/policy"
)

// openInbox comes before the proxy, which serves its tools.
func (s *Server) openInbox(ctx context.Context) error {
	holder, err := serverID(s.cfg.DataDir)
	if err != nil {
		return err
	}
	s.inbox, err = inbox.Open(ctx, inbox.Parts{
		Store: s.store, Policy: s.policy, Approvals: s.approvals, Callers: s.oauth,
		Announce: s.notifier.Announce, Notify: s.notifier.Send, Audit: s.countedAudit(), Log: s.log, Holder: holder,
		Do: func(ctx context.Context, call dispatch.Request) dispatch.Outcome { return s.proxy.Do(ctx, call) },
	})
	if err == nil {
		s.configureInbox()
	}
	return err
}

func (s *Server) configureInbox() {
	entries := s.cfg.Upstreams
	var secrets []string
	for _, entry := range entries {
		secrets = append(secrets, apps.SecretsOf(entry, s.policy.Current()).Texts...)
	}
	masks := mask.NewCompiler(secrets, &s.learned.all)
	s.inbox.Configure(inbox.Settings{Sources: s.cfg.Sources, PublicURL: s.cfg.PublicURL, Mask: func(upstream, text string) string {
		return s.logMask(policy.Upstream{Name: upstream, Profile: entries[upstream].Profile}, masks)(text)
	}})
}

func (s *Server) runSources(context.Context) error {
	s.background(s.inbox.Run)
	return nil
}

// serverID tells this server from others that share its store, and lasts across restarts.
func serverID(dataDir string) (string, error) {
	file := filepath.Join(dataDir, "server-id")
	id, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(id) == 0 {
		id = []byte(rand.Text())
		err = os.WriteFile(file, id, 0o600)
	}
	return string(id), err
}
