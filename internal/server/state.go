package server

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/ledger"
)

func (s *Server) openState(ctx context.Context) (err error) {
	if s.store, err = CreateStore(ctx, s.cfg); err != nil {
		return err
	}
	s.atClose(s.store.Close)
	if file := s.store.UpgradeBackup(); file != "" {
		s.log.Info("the store was upgraded; delete its backup once you need no way back", "backup", file)
	}
	// The audit log's lock is what keeps a second server out of the directory.
	if s.audit, err = audit.Open(s.cfg.AuditDir(), s.log); err != nil {
		return err
	}
	s.atClose(s.audit.Close)
	if err := configureAudit(s.audit, s.cfg.Audit); err != nil {
		return err
	}
	if s.store.Shared() {
		host, _ := os.Hostname() // the name is only for people to read
		s.audit.Share(s.store, host+" "+s.listener.Addr().String())
	}
	s.ledger = ledger.New(s.store)
	return os.WriteFile(filepath.Join(s.cfg.DataDir, config.URLFile), []byte(s.cfg.PublicURL+"\n"), 0o600)
}

// survivePipe keeps Go from ending the process when the reader of standard output
// goes away. signal.Ignore would be inherited by stdio children.
var survivePipe = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) })

// configureAudit is for a configuration that is in force, since deleted files cannot be brought back.
func configureAudit(log *audit.Log, cfg config.Audit) error {
	log.SetRetention(audit.Retention{MaxBytes: int64(cfg.MaxSize), MaxAge: time.Duration(cfg.MaxAge)})
	if !cfg.Stdout {
		return log.SetCopy(nil)
	}
	survivePipe()
	return log.SetCopy(os.Stdout)
}
