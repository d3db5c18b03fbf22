package store

import (
	"context"
	"database/sql"
)

// prepared holds statements that every counted call runs, by their text. SQLite
// would parse them each time; PostgreSQL's driver keeps them itself.
type prepared map[string]*sql.Stmt

// prepare leaves out a statement that fails, which then fails where it is run. Closing db closes them.
func prepare(ctx context.Context, db *sql.DB, queries ...string) prepared {
	p := prepared{}
	for _, query := range queries {
		if statement, err := db.PrepareContext(ctx, query); err == nil {
			p[query] = statement
		}
	}
	return p
}

// preparedTx is a transaction that uses them.
type preparedTx struct {
	*sql.Tx
	prepared
}

func (tx preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if statement := tx.prepared[query]; statement != nil {
		return tx.StmtContext(ctx, statement).ExecContext(ctx, args...)
	}
	return tx.Tx.ExecContext(ctx, query, args...)
}

func (tx preparedTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if statement := tx.prepared[query]; statement != nil {
		return tx.StmtContext(ctx, statement).QueryRowContext(ctx, args...)
	}
	return tx.Tx.QueryRowContext(ctx, query, args...)
}
