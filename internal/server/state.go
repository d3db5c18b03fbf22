package server

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/store"
)

// OpenStore opens the store that a configuration names, and makes it if need be.
func OpenStore(ctx context.Context, cfg *config.Config) (*store.Store, error) {
	if cfg.Store == "" {
		return store.Open(ctx, cfg.DataDir)
	}
	// Carrying on would silently drop its limits, its pins and the off switch.
	file := filepath.Join(cfg.DataDir, store.FileName)
	if _, err := os.Stat(file); err == nil {
		return nil, fmt.Errorf("store names PostgreSQL, but %s holds an SQLite store; run `postern store move`, or move that file away to do without its data", file)
	}
	return store.OpenPostgres(ctx, string(cfg.Store))
}

func (s *Server) openState(ctx context.Context) (err error) {
	if s.store, err = OpenStore(ctx, s.cfg); err != nil {
		return err
	}
	s.atClose(s.store.Close)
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
