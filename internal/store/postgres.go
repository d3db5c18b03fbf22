package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

const (
	sharedReaders = 8
	sharedWriters = 6
	// A connection is replaced now and then, so that it follows a failover.
	connectionLasts = 30 * time.Minute
)

// OpenPostgres opens the store that replicas share, creating its tables or bringing them up to date.
// The backup before an upgrade goes to dataDir.
func OpenPostgres(ctx context.Context, url, dataDir string) (*Store, error) {
	config, options, err := parsePostgresURL(url)
	if err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	link := &connector{Connector: stdlib.GetConnector(*config, options...)}
	s := &Store{link: link, db: link.pool(sharedReaders), writer: writer{link.pool(sharedWriters), true}, unusedClients: maxUnusedClients, keptPerSource: maxPerSource}
	if err := s.db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("store: %w; check that PostgreSQL runs, and the URL", err), s.Close())
	}
	if err := s.migratePostgres(patiently(ctx), dataDir); err != nil {
		return nil, errors.Join(fmt.Errorf("store: the database %s: %w", config.Database, err), s.Close())
	}
	return s, nil
}

// Shared reports whether other servers may be using the store too.
func (s *Store) Shared() bool { return s.writer.shared }

// Writable fails while PostgreSQL takes no writes. It asks at most twice a second, since anyone may ask /readyz.
func (s *Store) Writable(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	if last := s.link.writable.Load(); last.recent() {
		return last.err
	}
	readOnly, err := queryRow(ctx, s.writer, oneColumn[string], showReadOnly)
	if readOnly == "on" {
		err = s.link.turnedReadOnly(errors.New("no write would succeed"))
	}
	if ctx.Err() == nil {
		s.link.writable.Store(&finding{err, time.Now()})
	}
	return err
}

func (s *Store) migratePostgres(ctx context.Context, dataDir string) error {
	// goose's own lock would not cover the look at the version.
	held, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer held.Rollback() //nolint:errcheck // nothing was written
	_, err = held.ExecContext(ctx, fmt.Sprintf(
		`SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL lock_timeout = '1min'; SELECT pg_advisory_xact_lock(%d, %d)`, storeLocks, migrating))
	if err != nil {
		return fmt.Errorf("waiting for another Postern to finish opening it: %w", err)
	}
	return s.upgrade(ctx, dataDir, newestSchema, "its user must be allowed to create tables, as the database's owner is")
}
