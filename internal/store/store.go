// Package store keeps Postern's state, and holds all of its SQL.
//
// Queries keep to what SQLite and PostgreSQL share. A record that depends on
// its old value is changed by a function that the store calls inside the
// transaction, so no caller ever holds one.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	_ "modernc.org/sqlite" // the database/sql driver
)

// FileName is that of the SQLite database in data_dir.
const FileName = "postern.db"

const (
	readers = 4
	// waitForLock is how long a statement waits for another process.
	waitForLock = "_pragma=busy_timeout(10000)"
)

// The errors that callers tell apart.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrFull     = errors.New("the table is full")
)

// Store is the SQLite database in one data_dir, or one in PostgreSQL. Several processes may have it open.
type Store struct {
	db     *sql.DB // for reading
	writer writer  // for SQLite one connection, so that writers queue here instead of polling SQLite's lock

	prepared prepared   // on the writer
	pinned   *pinned    // nil until [Store.Pin]
	path     string     // of the SQLite file
	link     *connector // to PostgreSQL

	upgradeBackup string

	unusedClients int // how many such registrations are kept
	keptPerSource int // messages, and replies; twice as many keys
}

// Open opens the store in dataDir, creating it or bringing it up to date.
func Open(ctx context.Context, dataDir string) (*Store, error) {
	return openSQLite(ctx, dataDir, newestSchema)
}

func openSQLite(ctx context.Context, dataDir string, schema int64) (*Store, error) {
	dir, err := privateDir(dataDir)
	if err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	path := filepath.Join(dir, FileName)
	s := &Store{path: path, unusedClients: maxUnusedClients, keptPerSource: maxPerSource}
	// With WAL, NORMAL loses no commit when the process is killed. [writer.transact] raises it against power cuts.
	s.writer.DB, err = openFile(path, "&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(1)&_txlock=immediate", 1)
	if err != nil {
		return nil, err
	}
	if s.db, err = openFile(path, "&_pragma=query_only(1)", readers); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	if err := s.migrateSQLite(ctx, dir, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.Close())
	}
	s.prepared = prepare(ctx, s.writer.DB, selectCharges, upsertCounter)
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error {
	return errors.Join(s.db.Close(), s.writer.Close())
}

// privateDir makes dir, closes it to other users and returns its absolute path.
func privateDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	if info.Mode()&fs.ModeSticky != 0 {
		return "", fmt.Errorf("%s is shared between users; name a folder that is Postern's alone", dir)
	}
	if info.Mode().Perm() != 0o700 {
		if err := os.Chmod(dir, 0o700); err != nil && !isGroupVolume(info) {
			return "", fmt.Errorf("%w; it holds keys, so it must belong to the user who runs Postern. If that user can write there, name a new folder inside it", err)
		}
	}
	return filepath.Abs(dir)
}

// isGroupVolume recognises a volume as Kubernetes's fsGroup leaves it: root's, with setgid, and writable
// by the pod's group alone. Others can then list it, but each thing in it is closed to them.
func isGroupVolume(dir fs.FileInfo) bool {
	stat, ok := dir.Sys().(*syscall.Stat_t)
	return ok && stat.Uid == 0 && dir.Mode()&fs.ModeSetgid != 0 && dir.Mode().Perm()&0o022 == 0o020
}

// openFile opens an SQLite file. It creates the file itself, because SQLite
// would make it readable by all, and gives its mode to the WAL files.
func openFile(path, options string, connections int) (*sql.DB, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	} else if errors.Is(err, fs.ErrExist) {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run this as the user who owns data_dir", err)
	}
	// Without mode=rw, a connection made while the file is missing would create an empty one, and keep reading that.
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=rw&" + waitForLock + options}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}
