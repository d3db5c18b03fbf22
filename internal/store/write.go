package store

import (
	"context"
	"database/sql"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"
)

// PostgreSQL's advisory locks stand in for SQLite's one writer. They are
// numbered within two classes, so that they meet no other program's.
const (
	storeLocks = 0x706f7374
	keyLocks   = storeLocks + 1

	wholeStore = 0
	migrating  = 1

	// writePatience covers the wait for a connection too.
	writePatience = 30 * time.Second
	// A replica that stalls loses its locks before those who wait for them give up.
	boundWaits = `SET LOCAL idle_in_transaction_session_timeout = '6s'; SET LOCAL lock_timeout = '9s';`
	// Any other value already waits for the disk, and some for a standby too.
	syncCommit = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';`
)

var (
	lockStore  = fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, %d);`, storeLocks, wholeStore)
	shareStore = fmt.Sprintf(`SELECT pg_advisory_xact_lock_shared(%d, %d);`, storeLocks, wholeStore)
)

// lockKeys takes the locks in one order, so that no two transactions wait for each other.
func lockKeys(keys ...string) string {
	statements := make([]string, len(keys))
	for i, key := range keys {
		statements[i] = fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, %d);`, keyLocks, crc32.ChecksumIEEE([]byte(key))>>1)
	}
	slices.Sort(statements)
	return strings.Join(statements, "")
}

// writer is the connections that change the database.
type writer struct {
	*sql.DB
	shared bool // it is PostgreSQL
}

// ExecContext runs a statement as [Store.write] does.
func (w writer) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	err = w.transact(ctx, lockStore, func(tx *sql.Tx) error {
		result, err = tx.ExecContext(ctx, query, args...)
		return err
	})
	return result, err
}

// transact runs change in a transaction that, on PostgreSQL, has the locks.
// Unless ctx is [unsynced], the commit is on the disk when it returns.
func (w writer) transact(ctx context.Context, locks string, change func(*sql.Tx) error) error {
	synced := ctx.Value(unsyncedKey{}) == nil
	if w.shared {
		if synced {
			locks = syncCommit + locks
		}
		return w.transactShared(ctx, locks, change)
	}
	conn, err := w.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if synced {
		if _, err := conn.ExecContext(ctx, `PRAGMA synchronous = FULL`); err != nil {
			return err
		}
		defer conn.ExecContext(context.WithoutCancel(ctx), `PRAGMA synchronous = NORMAL`) //nolint:errcheck // FULL is only slower
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return commitAfter(tx, change)
}

func (w writer) transactShared(ctx context.Context, locks string, change func(*sql.Tx) error) error {
	ctx, cancel := within(ctx, writePatience)
	defer cancel()
	// Each statement must see what the last holder of the lock wrote, whatever the server's default.
	tx, err := w.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	return commitAfter(tx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, boundWaits+locks); err != nil {
			return fmt.Errorf("waiting for other replicas' writes: %w", err)
		}
		return change(tx)
	})
}

func commitAfter(tx *sql.Tx, change func(*sql.Tx) error) error {
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type unsyncedKey struct{}

// unsynced is for what ordinary calls write. Such a commit does not wait for
// the disk, so it outlasts the process, but perhaps not a power cut.
func unsynced(ctx context.Context) context.Context {
	return context.WithValue(ctx, unsyncedKey{}, true)
}

// write runs change in a transaction, which no other writer overlaps.
func (s *Store) write(ctx context.Context, change func(*sql.Tx) error) error {
	return s.writer.transact(ctx, lockStore, change)
}

// writeKeys is an [unsynced] [Store.write] for a change that calls make often, and that touches
// only the rows of these keys. On PostgreSQL, changes to other keys run beside it.
func (s *Store) writeKeys(ctx context.Context, keys []string, change func(*sql.Tx) error) error {
	if ctx = unsynced(ctx); !s.Shared() {
		return s.write(ctx, change)
	}
	return s.writer.transact(ctx, shareStore+lockKeys(keys...), change)
}

// snapshot runs read on the database as it is at one moment, for as long as that takes.
func (s *Store) snapshot(ctx context.Context, read func(context.Context, *sql.Tx) error) error {
	ctx = patiently(ctx)
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // nothing was written
	return read(ctx, tx)
}

type patientKey struct{}

// patiently lifts the time limits, for work that grows with the database and that no call waits for.
func patiently(ctx context.Context) context.Context {
	return context.WithValue(ctx, patientKey{}, true)
}

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Value(patientKey{}) != nil {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, limit)
}
