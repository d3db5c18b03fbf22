package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

const maxConnections = 200_000

// Connection is one caller's own credential for an upstream.
type Connection struct {
	Caller   string    `json:"caller"`
	Upstream string    `json:"upstream"`
	ID       string    `json:"-"` // new with each sign-in, and kept by a refresh
	Email    string    `json:"email,omitempty"`
	Sealed   string    `json:"-"`
	Trouble  string    `json:"trouble,omitempty"` // why it failed when it was last used
	Created  time.Time `json:"created"`
	Changed  time.Time `json:"-"`
	Used     time.Time `json:"last_used,omitzero"`
}

const (
	connectionFields  = `caller, upstream, id, email, sealed, trouble, created_at, changed_at, used_at`
	selectConnections = `SELECT ` + connectionFields + ` FROM connections `
)

func connectionColumns(c *Connection) []any {
	return []any{&c.Caller, &c.Upstream, &c.ID, &c.Email, &c.Sealed, &c.Trouble, (*millis)(&c.Created), (*millis)(&c.Changed), (*millis)(&c.Used)}
}

// PutConnection stores a connection, in place of any that its caller has to that upstream.
func (s *Store) PutConnection(ctx context.Context, c Connection) error {
	c.Changed = time.Now()
	return s.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM connections WHERE caller = $1 AND upstream = $2`, c.Caller, c.Upstream); err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, "connections", maxConnections); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO connections (`+connectionFields+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`, connectionColumns(&c)...)
		if err != nil {
			return err
		}
		return addNote(ctx, tx, "connection_made", NoteFields{Caller: c.Caller, Upstream: c.Upstream})
	})
}

// ChangeConnection replaces what is sealed in a connection, and its trouble. It returns
// ErrNotFound if the connection has been changed, replaced or ended since it was read.
func (s *Store) ChangeConnection(ctx context.Context, read Connection, sealed, trouble string) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		n, err := execCount(ctx, tx, `UPDATE connections SET sealed = $1, trouble = $2, changed_at = $3 WHERE caller = $4 AND upstream = $5 AND sealed = $6`,
			sealed, trouble, millis(time.Now()), read.Caller, read.Upstream, read.Sealed)
		switch {
		case err != nil:
			return err
		case n == 0:
			return ErrNotFound
		case trouble != "" && read.Trouble == "":
			return addNote(ctx, tx, "connection_refused", NoteFields{Caller: read.Caller, Upstream: read.Upstream, Reason: trouble})
		}
		return nil
	})
}

// TouchConnection records a use.
func (s *Store) TouchConnection(ctx context.Context, c Connection, now time.Time) error {
	_, err := s.writer.ExecContext(unsynced(ctx), `UPDATE connections SET used_at = $1 WHERE caller = $2 AND upstream = $3`, millis(now), c.Caller, c.Upstream)
	return err
}

// Connection returns a caller's connection to an upstream, or ErrNotFound.
func (s *Store) Connection(ctx context.Context, caller, upstream string) (Connection, error) {
	return queryRow(ctx, s.db, connectionColumns, selectConnections+`WHERE caller = $1 AND upstream = $2`, caller, upstream)
}

// ConnectionsOf lists a caller's connections, by upstream.
func (s *Store) ConnectionsOf(ctx context.Context, caller string) ([]Connection, error) {
	return queryRows(ctx, s.db, connectionColumns, selectConnections+`WHERE caller = $1 ORDER BY upstream`, caller)
}

// Connections lists all that were made or changed at a time or after it, by caller and upstream.
func (s *Store) Connections(ctx context.Context, since time.Time) ([]Connection, error) {
	return queryRows(ctx, s.db, connectionColumns, selectConnections+`WHERE changed_at >= $1 ORDER BY caller, upstream`, millis(since))
}

// EndConnections deletes a caller's connection to an upstream, or to all for "", and returns what it deleted.
func (s *Store) EndConnections(ctx context.Context, caller, upstream, reason string) (ended []Connection, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		ended, err = endConnections(ctx, tx, caller, upstream, reason)
		return err
	})
	return ended, err
}

func endConnections(ctx context.Context, tx *sql.Tx, caller, upstream, reason string) ([]Connection, error) {
	ended, err := queryRows(ctx, tx, connectionColumns,
		`DELETE FROM connections WHERE caller = $1 AND $2 IN (upstream, '') RETURNING `+connectionFields, caller, upstream)
	for _, c := range ended {
		err = errors.Join(err, addNote(ctx, tx, "connection_ended", NoteFields{Caller: caller, Upstream: c.Upstream, Reason: reason}))
	}
	return ended, err
}

// UpstreamClient returns the sealed OAuth client that Postern is at an upstream's issuer, or ErrNotFound.
func (s *Store) UpstreamClient(ctx context.Context, upstream string) (string, error) {
	return queryRow(ctx, s.db, oneColumn[string], `SELECT sealed FROM upstream_clients WHERE upstream = $1`, upstream)
}

// PutUpstreamClient stores that client, in place of any other.
func (s *Store) PutUpstreamClient(ctx context.Context, upstream, sealed string) error {
	_, err := s.writer.ExecContext(ctx,
		`INSERT INTO upstream_clients (upstream, sealed) VALUES ($1, $2) ON CONFLICT (upstream) DO UPDATE SET sealed = excluded.sealed`, upstream, sealed)
	return err
}
