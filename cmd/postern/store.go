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
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/store"
)

type storeCommand struct {
	Backup storeBackupCommand `cmd:"" help:"Write the store, as it is at one moment, to a file."`
	Move   storeMoveCommand   `cmd:"" help:"Move the SQLite store in data_dir to the PostgreSQL database that store names."`
	Accept storeAcceptCommand `cmd:"" help:"Carry on with an empty or another store, after the earlier one was lost."`
}

type storeBackupCommand struct {
	location
	File string `arg:"" help:"The file to make."`
}

func (*storeBackupCommand) Help() string {
	return `Servers may go on running. The file is an SQLite database, also for a store in PostgreSQL. It holds the keys, so guard it as you do data_dir.

To restore, stop the servers and put the file, named postern.db, in a data_dir that has no postern.db, postern.db-wal or postern.db-shm. For PostgreSQL, then run "postern store move" with an empty database.

Example:
  postern store backup --config /etc/postern/postern.yaml /var/backups/postern-monday.db`
}

func (c *storeBackupCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.Backup(ctx, c.File); err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	fmt.Printf("Wrote %s. It holds the keys, so guard it as you do data_dir.\n", c.File)
	if !state.Shared() {
		fmt.Println("The audit log and any certificates are not in it: copy those folders from data_dir.")
	}
	return nil
}

type storeMoveCommand struct {
	location
}

func (*storeMoveCommand) Help() string {
	return `Stop the server, add store to its configuration, and run this. The URL is read from the file, so that its password is in no process list. The database must be empty. Everything moves, certificates included, or nothing does. What was in data_dir is kept there, with .moved after its name.

Example:
  postern store move --config /etc/postern/postern.yaml`
}

func (c *storeMoveCommand) Run(ctx context.Context) error {
	cfg, err := c.storeConfig()
	if err != nil {
		return err
	}
	if cfg.Store == "" {
		return errors.New("there is nowhere to move to; add `store: postgres://…` to the file that --config names")
	}
	file := filepath.Join(cfg.DataDir, store.FileName)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s to move; it has been moved already, or data_dir is another", file)
	}
	lock, err := audit.KeepServersOut(cfg.AuditDir())
	if err != nil {
		return fmt.Errorf("nothing was moved: %w", err)
	}
	defer lock.Close()
	rows, err := moveStore(ctx, cfg)
	if err != nil {
		return fmt.Errorf("nothing was moved: %w", err)
	}
	for _, old := range []string{file, cfg.CertificatesDir()} {
		if err := os.Rename(old, old+".moved"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the data is in PostgreSQL now, but its old copy must still be moved away: %w", err)
		}
	}
	fmt.Printf("Moved %d rows to PostgreSQL. Start the replicas; once they work, delete %s, which has the keys too.\n", rows, filepath.Join(cfg.DataDir, "*.moved"))
	return nil
}

func moveStore(ctx context.Context, cfg *config.Config) (rows int, err error) {
	source, err := server.OpenStore(ctx, &config.Config{DataDir: cfg.DataDir})
	if err != nil {
		return 0, err
	}
	defer source.Close()
	target, err := store.OpenPostgres(ctx, string(cfg.Store), cfg.DataDir)
	if err != nil {
		return 0, err
	}
	defer target.Close()
	return source.MoveTo(ctx, target, os.DirFS(cfg.CertificatesDir()))
}

type storeAcceptCommand struct {
	location
}

func (*storeAcceptCommand) Help() string {
	return `Postern refuses to run when its store is missing, empty or another than before. If there is no backup to restore, stop the server and run this, for each replica. The audit log and the certificates in data_dir are kept.

Example:
  postern store accept --config /etc/postern/postern.yaml`
}

func (c *storeAcceptCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err == nil {
		fmt.Println("There is nothing to accept: the store is the one that Postern last used.")
		return state.Close()
	}
	if !errors.Is(err, server.ErrStoreLost) {
		return err
	}
	cfg, err := c.storeConfig()
	if err != nil {
		return err
	}
	lock, err := audit.KeepServersOut(cfg.AuditDir())
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := server.AcceptStore(ctx, cfg); err != nil {
		return err
	}
	fmt.Println("Postern will use the store as it is now. The earlier one's tokens, grants, holds, pins and limits are gone.\nIf Postern was switched off, run `postern off` again before you start it.")
	return nil
}
