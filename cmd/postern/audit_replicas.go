package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
)

// verifyReplicas checks the copies in the database, and the files here if a replica runs here.
func verifyReplicas(ctx context.Context, cfg *config.Config, head string) error {
	state, err := server.OpenStore(ctx, cfg)
	if err != nil {
		return fmt.Errorf("%w\nto check this replica's files alone, give --data-dir in place of --config", err)
	}
	defer state.Close()
	copies, err := audit.VerifyCopies(ctx, state, cfg.AuditDir(), head)
	if err != nil {
		return err
	}
	var faults error
	var own audit.Copy
	var headAt string
	for _, c := range copies {
		name := safetext.Text(fmt.Sprintf("%s (chain %s)", c.Chain.Replica, c.Chain.ID))
		if c.Err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", name, c.Err))
			continue
		}
		printChain(name, c.Summary)
		if c.HeadSeq > 0 {
			headAt = fmt.Sprintf("record %d of %s", c.HeadSeq, name)
		}
		if c.Local {
			own = c
		}
	}
	_, err = os.Stat(filepath.Join(cfg.AuditDir(), "audit.jsonl"))
	switch noFiles := errors.Is(err, fs.ErrNotExist); {
	case noFiles && len(copies) == 0:
		return errors.New("the database has no audit records: they were removed, or no server has used it; check store")
	case !noFiles || own.Local:
		faults = errors.Join(faults, verifyOwnFiles(cfg.AuditDir(), own))
	}
	switch {
	case faults != nil:
		return faults
	case head == "":
		fmt.Println("Every chain is whole. Only --head can show that one was not removed, or its end cut off or rewritten.")
	case headAt == "":
		return errors.New("no copy has the given head: its chain was removed, cut off or rewritten, retention has deleted that record, or its replica has not copied it yet")
	default:
		fmt.Printf("Every chain is whole. The given head is that of %s: nothing up to there was cut off or rewritten.\n", headAt)
	}
	return nil
}

// verifyOwnFiles also holds the files to their copy, so that rewriting one of the two shows.
func verifyOwnFiles(dir string, own audit.Copy) error {
	summary, err := audit.Verify(dir, "")
	if err != nil {
		return err
	}
	if own.Chain.LastSeq > summary.Pruned {
		if _, err := audit.Verify(dir, own.Head); err != nil {
			return fmt.Errorf("the files in %s differ from their copy in the database: %w", dir, err)
		}
	}
	printChain("The files in "+dir, summary)
	return nil
}

func printChain(name string, summary audit.Summary) {
	fmt.Printf("%s\n  Records: %d\n  Head:    %s\n", name, summary.Records, summary.Head)
	if summary.Pruned > 0 {
		fmt.Printf("  Retention deleted the %d records before these, as record %d says.\n", summary.Pruned, summary.PrunedBy)
	}
}
