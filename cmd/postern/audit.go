package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/safetext"
)

type auditCommand struct {
	Tail   auditTailCommand   `cmd:"" help:"Print the latest events."`
	Search auditSearchCommand `cmd:"" help:"Find and count calls, or export them."`
	Verify auditVerifyCommand `cmd:"" help:"Check that no event was changed, removed or reordered."`
}

type auditTailCommand struct {
	location
	Lines  int  `short:"n" default:"20" placeholder:"N" help:"How many events to print (default: 20)."`
	Follow bool `short:"f" help:"Keep printing events as they come."`
	JSON   bool `help:"Print each event as it is stored: one JSON object a line."`
}

func (*auditTailCommand) Help() string {
	return `Examples:
  postern audit tail -f
  postern audit tail -n 1000 --json | jq 'select(.outcome == "denied")'`
}

func (c *auditTailCommand) Validate() error {
	if c.Lines < 0 {
		return errors.New("--lines cannot be negative")
	}
	return nil
}

func (c *auditTailCommand) Run(ctx context.Context) error {
	dir, err := c.path()
	if err != nil {
		return err
	}
	if c.Follow {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
	}
	show := audit.Readable
	if c.JSON {
		// This changes no line that Postern wrote.
		show = func(line []byte) string { return safetext.Text(string(line)) }
	}
	return audit.Tail(ctx, filepath.Join(dir, "audit"), c.Lines, c.Follow, func(line []byte) error {
		_, err := fmt.Println(show(line))
		return err
	})
}

type auditVerifyCommand struct {
	location
	Head *string `placeholder:"HASH" help:"A head from the service log. With it, a log that was cut or rewritten up to that point fails too."`
}

func (*auditVerifyCommand) Help() string {
	return `Each line holds the hash of the one before, so a change shows in the next line. Nothing follows the last line: to cover it, pass the hash from an "audit head" line of the service log.

With a store in PostgreSQL, this checks the chain of every replica.

Example:
  postern audit verify --config /etc/postern/postern.yaml --head HASH`
}

func (c *auditVerifyCommand) Run(ctx context.Context) error {
	cfg, err := c.storeConfig()
	if err != nil {
		return err
	}
	var head string
	if c.Head != nil {
		// An unset variable in a script must not weaken the check.
		if head = *c.Head; head == "" {
			return errors.New(`--head is empty; copy the hash from an "audit head" line of the service log`)
		}
	}
	if cfg.Store != "" {
		return verifyReplicas(ctx, cfg, head)
	}
	summary, err := audit.Verify(cfg.AuditDir(), head)
	if err != nil {
		return err
	}
	fmt.Printf("The chain is whole.\nRecords: %d\nFiles:   %d\nHead:    %s\n", summary.Records, summary.Files, summary.Head)
	if summary.Pruned > 0 {
		fmt.Printf("Retention deleted the %d records before these, as record %d says.\n", summary.Pruned, summary.PrunedBy)
	}
	if head == "" {
		fmt.Println("Only --head can show that the end was not cut off or rewritten.")
	} else {
		fmt.Printf("The given head is that of record %d: nothing up to there was cut off or rewritten.\n", summary.HeadSeq)
		if summary.PrunedBy > summary.HeadSeq {
			fmt.Printf("Record %d is later, so only a later head can show that the deletion was Postern's.\n", summary.PrunedBy)
		}
	}
	if summary.Unfinished > 0 {
		fmt.Printf("The last %d bytes are not a whole line: a write is in progress, or a crash tore it and the next start will record that.\n", summary.Unfinished)
	}
	return nil
}
