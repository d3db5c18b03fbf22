package main

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
)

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
