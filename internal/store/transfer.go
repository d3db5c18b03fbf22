package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Backup writes the store as it is at one moment to a new SQLite file, whichever its engine.
func (s *Store) Backup(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	return s.backUpAs(ctx, path, newestSchema)
}

// backUpAs takes the schema that the store has, and replaces any file at path.
func (s *Store) backUpAs(ctx context.Context, path string, schema int64) error {
	// Only a whole backup ever has the name.
	dir, err := os.MkdirTemp(filepath.Dir(path), unfinishedPrefix(path))
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	backup, err := openSQLite(ctx, dir, schema)
	if err != nil {
		return err
	}
	err = backup.write(ctx, func(into *sql.Tx) error {
		_, err := copyTables(ctx, s, into, backup)
		return err
	})
	if err := errors.Join(err, backup.Close()); err != nil {
		return err
	}
	return renameWhole(filepath.Join(dir, FileName), path)
}

// unfinishedPrefix starts the name of the folder in which a backup is written.
func unfinishedPrefix(path string) string { return "." + filepath.Base(path) + "-" }

// removeUnfinished clears away what processes left that were killed as they wrote a backup. None may be writing it now.
func removeUnfinished(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // if either fails, the backup may still have room
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), unfinishedPrefix(path)) {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// renameWhole moves an SQLite file that has been closed. If the disk fills as
// SQLite empties its log into the file, it reports nothing and leaves the log.
func renameWhole(from, to string) error {
	if _, err := os.Lstat(from + "-wal"); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("SQLite could not finish the file; its disk needs room for twice the store's size")
	}
	return os.Rename(from, to)
}

// MoveTo copies an SQLite store and the files of its certificates into a store
// that is empty, all or nothing. It returns how many rows that made.
func (s *Store) MoveTo(ctx context.Context, target *Store, certificates fs.FS) (rows int, err error) {
	ctx = patiently(ctx)
	err = target.writer.transact(ctx, lockStore+`SET LOCAL idle_in_transaction_session_timeout = '10min'`, func(into *sql.Tx) error {
		if rows, err = copyTables(ctx, s, into, s); err != nil {
			return err
		}
		return fs.WalkDir(certificates, ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case path == "locks" || path == "." && errors.Is(err, fs.ErrNotExist):
				return fs.SkipDir
			case err != nil || entry.IsDir():
				return err
			}
			content, err := fs.ReadFile(certificates, path)
			if err != nil {
				return err
			}
			rows++
			return putCertificate(ctx, into, path, content)
		})
	})
	return rows, err
}

// tables lists what a copy must have, in the order of the migrations, which is that of the foreign keys.
func tables(ctx context.Context, sqlite *Store) ([]string, error) {
	return queryRows(ctx, sqlite.db, oneColumn[string],
		`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT IN ('goose_db_version', 'locks') ORDER BY rowid`)
}

// copyTables learns the tables from whichever side is SQLite, so a new migration needs no change here.
func copyTables(ctx context.Context, source *Store, into *sql.Tx, sqlite *Store) (rows int, err error) {
	names, err := tables(ctx, sqlite)
	if err != nil {
		return 0, err
	}
	err = source.snapshot(ctx, func(ctx context.Context, from *sql.Tx) error {
		for _, table := range names {
			columns, err := queryRows(ctx, sqlite.db, oneColumn[string], `SELECT name FROM pragma_table_info($1)`, table)
			if err != nil {
				return err
			}
			n, err := copyTable(ctx, from, &inserter{tx: into, table: table, columns: columns})
			if err != nil {
				return fmt.Errorf("copying %s: %w", table, err)
			}
			rows += n
		}
		return nil
	})
	return rows, err
}

func copyTable(ctx context.Context, from *sql.Tx, to *inserter) (rows int, err error) {
	used, err := queryRow(ctx, to.tx, oneColumn[bool], `SELECT EXISTS (SELECT 1 FROM `+to.table+`)`)
	if used {
		err = errors.New("the target has data of its own; stop the Posterns that use it, and name an empty database")
	}
	if err != nil {
		return 0, err
	}
	row, columns := make([]any, len(to.columns)), make([]any, len(to.columns))
	for i := range row {
		columns[i] = &row[i]
	}
	err = eachRow(ctx, from, columns, func() error {
		rows++
		return to.add(ctx, row...)
	}, `SELECT `+strings.Join(to.columns, ", ")+` FROM `+to.table)
	if err != nil {
		return 0, err
	}
	return rows, to.flush(ctx)
}
