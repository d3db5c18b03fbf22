package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectPatience   = 5 * time.Second
	pingPatience      = 2 * time.Second
	statementPatience = 10 * time.Second
	// After a failure to connect, all who ask within this time get the same
	// error. Otherwise each in a queue would wait out its own attempt.
	findingLasts = 500 * time.Millisecond

	showReadOnly        = `SHOW transaction_read_only`
	readOnlyTransaction = "25006" // an SQLSTATE
)

// connector gives pgx's connections the two things that the queries take for
// granted from SQLite: every wait ends, and TEXT holds any bytes. It also drops
// connections to a server that takes no writes, so that new ones follow a failover.
type connector struct {
	driver.Connector
	outage, writable atomic.Pointer[finding]
	generation       atomic.Int64 // only connections of the present one are used again
}

// finding is the outcome of the last attempt at something.
type finding struct {
	err error
	at  time.Time
}

func (f *finding) recent() bool { return f != nil && time.Since(f.at) < findingLasts }

func (c *connector) pool(size int) *sql.DB {
	db := sql.OpenDB(c)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxLifetime(connectionLasts)
	return db
}

func (c *connector) recentOutage() error {
	if last := c.outage.Load(); last.recent() {
		return last.err
	}
	return nil
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	if err := c.recentOutage(); err != nil {
		return nil, err
	}
	conn, err := c.connect(ctx)
	if err != nil && ctx.Err() == nil {
		c.outage.Store(&finding{err, time.Now()})
	}
	return conn, err
}

func (c *connector) connect(ctx context.Context) (driver.Conn, error) {
	generation := c.generation.Load()
	opened, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := opened.(*stdlib.Conn)
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	var readOnly string
	if err := conn.Conn().QueryRow(ctx, showReadOnly).Scan(&readOnly); err != nil {
		return nil, errors.Join(c.explain(err), conn.Close())
	}
	if readOnly == "on" {
		generation = -1 // it serves once: the session stays read-only, and a standby's data may go stale
	}
	return connection{conn, c, generation}, nil
}

type connection struct {
	*stdlib.Conn
	from       *connector
	generation int64
}

// IsValid says whether the connection goes back to the pool.
func (c connection) IsValid() bool { return c.generation == c.from.generation.Load() }

// ResetSession pings a connection that has been idle.
func (c connection) ResetSession(ctx context.Context) error {
	if c.from.recentOutage() != nil || !c.IsValid() {
		return driver.ErrBadConn
	}
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	return c.Conn.ResetSession(ctx)
}

func (connection) CheckNamedValue(arg *driver.NamedValue) (err error) {
	arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	if text, ok := arg.Value.(string); ok {
		arg.Value = escapeText(text)
	}
	return err
}

func (c connection) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	ctx, cancel := within(ctx, statementPatience)
	defer cancel()
	result, err := c.Conn.ExecContext(ctx, query, args)
	return result, c.from.explain(err)
}

func (c connection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	ctx, cancel := within(ctx, statementPatience)
	found, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		cancel()
		return nil, c.from.explain(err)
	}
	return textRows{found, c.from, cancel}, nil
}

// BeginTx ends the wait for BEGIN alone: pgx keeps the context for COMMIT.
func (c connection) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(statementPatience, cancel).Stop()
	tx, err := c.Conn.BeginTx(ctx, options)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("PostgreSQL began no transaction: %w", err)
	}
	return transaction{tx, c.from, cancel}, nil
}

type transaction struct {
	driver.Tx
	from   *connector
	cancel context.CancelFunc
}

func (t transaction) Commit() error {
	defer t.cancel()
	return t.from.explain(t.Tx.Commit())
}

func (t transaction) Rollback() error {
	defer t.cancel()
	return t.Tx.Rollback()
}

func (c *connector) turnedReadOnly(cause error) error {
	c.generation.Add(1)
	return fmt.Errorf("PostgreSQL is read-only, as it is during a failover: %w", cause)
}

func (c *connector) explain(err error) error {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && refused.Code == readOnlyTransaction {
		return c.turnedReadOnly(err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("PostgreSQL did not answer in time: %w", err)
	}
	return err
}

type textRows struct {
	driver.Rows
	from   *connector
	cancel context.CancelFunc
}

func (r textRows) Next(columns []driver.Value) error {
	if err := r.Rows.Next(columns); err != nil {
		return r.from.explain(err)
	}
	for i, column := range columns {
		if text, ok := column.(string); ok {
			columns[i] = unescapeText(text)
		}
	}
	return nil
}

func (r textRows) Close() error {
	defer r.cancel()
	return r.Rows.Close()
}
