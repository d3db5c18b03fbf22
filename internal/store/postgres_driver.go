package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectPatience   = 5 * time.Second
	pingPatience      = 2 * time.Second
	statementPatience = 10 * time.Second
	// After a failure to connect, all who ask within this time get the same
	// error. Otherwise each in a queue would wait out its own attempt.
	outageStands = 500 * time.Millisecond
)

// connector gives pgx's connections the two things that the queries take for
// granted from SQLite: every wait ends, and TEXT holds any bytes.
type connector struct {
	driver.Connector
	outage atomic.Pointer[outage]
}

type outage struct {
	cause error
	since time.Time
}

func (c *connector) pool(size int) *sql.DB {
	db := sql.OpenDB(c)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxLifetime(connectionLasts)
	return db
}

func (c *connector) down() error {
	if last := c.outage.Load(); last != nil && time.Since(last.since) < outageStands {
		return last.cause
	}
	return nil
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	if err := c.down(); err != nil {
		return nil, err
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		if ctx.Err() == nil {
			c.outage.Store(&outage{err, time.Now()})
		}
		return nil, err
	}
	return connection{conn.(*stdlib.Conn), c}, nil
}

type connection struct {
	*stdlib.Conn
	from *connector
}

// ResetSession pings a connection that has been idle.
func (c connection) ResetSession(ctx context.Context) error {
	if c.from.down() != nil {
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
	return result, explain(err)
}

func (c connection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	ctx, cancel := within(ctx, statementPatience)
	found, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		cancel()
		return nil, explain(err)
	}
	return textRows{found, cancel}, nil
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
	return transaction{tx, cancel}, nil
}

type transaction struct {
	driver.Tx
	cancel context.CancelFunc
}

func (t transaction) Commit() error {
	defer t.cancel()
	return explain(t.Tx.Commit())
}

func (t transaction) Rollback() error {
	defer t.cancel()
	return t.Tx.Rollback()
}

func explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("PostgreSQL did not answer in time: %w", err)
	}
	return err
}

type textRows struct {
	driver.Rows
	cancel context.CancelFunc
}

func (r textRows) Next(columns []driver.Value) error {
	if err := r.Rows.Next(columns); err != nil {
		return explain(err)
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
