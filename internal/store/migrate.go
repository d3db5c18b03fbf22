package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// newestSchema stands for the last migration.
const newestSchema = math.MaxInt64

// migrateSQLite brings the store up to a schema, one process at a time.
func (s *Store) migrateSQLite(ctx context.Context, dataDir string, schema int64) error {
	// goose has no lock for SQLite. A transaction on a second, empty database
	// is one that works on every system and ends with its process.
	lock, err := openFile(filepath.Join(dataDir, "migrate.lock"), "&_txlock=exclusive", 1)
	if err != nil {
		return err
	}
	defer lock.Close()
	held, err := lock.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("waiting for another Postern to finish opening it: %w", err)
	}
	defer held.Rollback() //nolint:errcheck // nothing was written
	return s.upgrade(ctx, dataDir, schema, "if the file is damaged, restore it from a backup")
}

func migrator(db *sql.DB, shared bool) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	dialect := goose.DialectSQLite3
	if shared {
		dialect = goose.DialectPostgres
	}
	return goose.NewProvider(dialect, db, files, goose.WithDisableGlobalRegistry(true))
}

// upgrade applies the migrations, after a backup that the earlier Postern can open. mend goes with a failure to read the version.
func (s *Store) upgrade(ctx context.Context, dataDir string, schema int64, mend string) error {
	provider, err := migrator(s.writer.DB, s.Shared())
	if err != nil {
		return err
	}
	have, want, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("%w; %s", err, mend)
	}
	if have > want {
		return fmt.Errorf("written by a newer Postern (schema %d, and this build knows %d); upgrade, or restore a backup, such as the %s that it left in data_dir",
			have, want, schemaBackupName(want))
	}
	if 0 < have && have < min(want, schema) {
		path := filepath.Join(dataDir, schemaBackupName(have))
		if err = os.MkdirAll(dataDir, 0o700); err == nil {
			removeUnfinished(path) // or each start that a supervisor cuts short would leave a copy
			err = s.backUpAs(ctx, path, have)
		}
		if err != nil {
			return fmt.Errorf("it needs an upgrade, and was left as it is because %s could not be written first: %w", path, err)
		}
		s.upgradeBackup = path
	}
	_, err = provider.UpTo(ctx, schema)
	return err
}

func schemaBackupName(schema int64) string { return fmt.Sprintf("postern-schema-%d.db", schema) }

// UpgradeBackup is the file that holds the store as it was, if opening it has upgraded it.
func (s *Store) UpgradeBackup() string { return s.upgradeBackup }
