package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings db up to date, one process at a time.
func migrate(ctx context.Context, db *sql.DB, lockPath string) error {
	// goose has no lock for SQLite. A transaction on a second, empty database
	// is one that works on every system and ends with its process.
	lock, err := openFile(lockPath, "&_txlock=exclusive", 1)
	if err != nil {
		return err
	}
	defer lock.Close()
	held, err := lock.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("waiting for another Postern to finish opening it: %w", err)
	}
	defer held.Rollback() //nolint:errcheck // nothing was written
	return upgrade(ctx, db, goose.DialectSQLite3, "if the file is damaged, restore it from a backup")
}

// upgrade applies the migrations. mend goes with a failure to read the version.
func upgrade(ctx context.Context, db *sql.DB, dialect goose.Dialect, mend string) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	have, want, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("%w; %s", err, mend)
	}
	if have > want {
		return fmt.Errorf("written by a newer Postern (schema %d, and this build knows %d); upgrade, or restore a backup", have, want)
	}
	_, err = provider.Up(ctx)
	return err
}
