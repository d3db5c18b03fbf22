package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	sharedReaders = 8
	sharedWriters = 6
	// A connection is replaced now and then, so that it follows a failover.
	connectionLasts = 30 * time.Minute
)

// OpenPostgres opens the store that replicas share, creating its tables or bringing them up to date.
func OpenPostgres(ctx context.Context, url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx quotes the URL, and cannot find the password in every malformed one.
		if file, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("store: %w", file)
		}
		return nil, errors.New("store: the URL has a wrong port or option; write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectPatience
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "postern"
	}
	link := &connector{Connector: stdlib.GetConnector(*config)}
	s := &Store{db: link.pool(sharedReaders), writer: writer{link.pool(sharedWriters), true}, unusedClients: maxUnusedClients, keptPerSource: maxPerSource}
	if err := s.db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("store: %w; check that PostgreSQL runs, and the URL", err), s.Close())
	}
	if err := migratePostgres(patiently(ctx), s.writer.DB); err != nil {
		return nil, errors.Join(fmt.Errorf("store: the database %s: %w", config.Database, err), s.Close())
	}
	return s, nil
}

// Shared reports whether other servers may be using the store too.
func (s *Store) Shared() bool { return s.writer.shared }

func migratePostgres(ctx context.Context, db *sql.DB) error {
	// goose's own lock would not cover the look at the version.
	held, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer held.Rollback() //nolint:errcheck // nothing was written
	_, err = held.ExecContext(ctx, fmt.Sprintf(
		`SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL lock_timeout = '1min'; SELECT pg_advisory_xact_lock(%d, %d)`, storeLocks, migrating))
	if err != nil {
		return fmt.Errorf("waiting for another Postern to finish opening it: %w", err)
	}
	return upgrade(ctx, db, goose.DialectPostgres, "its user must be allowed to create tables, as the database's owner is")
}
