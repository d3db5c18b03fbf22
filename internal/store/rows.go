package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// querier is a database or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// queryRows returns a T for each row. columns says where a row's columns go.
func queryRows[T any](ctx context.Context, q querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var one T
		if err := rows.Scan(columns(&one)...); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}

// queryRow is queryRows for one row, with ErrNotFound for none.
func queryRow[T any](ctx context.Context, q querier, columns func(*T) []any, query string, args ...any) (T, error) {
	var one T
	err := q.QueryRowContext(ctx, query, args...).Scan(columns(&one)...)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return one, err
}

// oneColumn is the columns of a query for a single value.
func oneColumn[T any](value *T) []any { return []any{value} }

// execCount runs a statement and returns how many rows it changed.
func execCount(ctx context.Context, q querier, query string, args ...any) (int64, error) {
	result, err := q.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// checkRoom returns ErrFull if the table has limit rows.
func checkRoom(ctx context.Context, q querier, table string, limit int) error {
	count, err := queryRow(ctx, q, oneColumn[int], "SELECT count(*) FROM "+table)
	if err == nil && count >= limit {
		return fmt.Errorf("%w: there are %d %s, which is the limit", ErrFull, count, table)
	}
	return err
}

// millis is a time as a column: Unix milliseconds, and 0 for the zero time.
type millis time.Time

func (m millis) Value() (driver.Value, error) {
	if time.Time(m).IsZero() {
		return int64(0), nil
	}
	return time.Time(m).UnixMilli(), nil
}

func (m *millis) Scan(column any) error {
	var n sql.NullInt64
	err := n.Scan(column)
	*m = millis{}
	if n.Int64 != 0 {
		*m = millis(time.UnixMilli(n.Int64))
	}
	return err
}

// jsonColumn is what value points to, as a column of JSON text.
type jsonColumn struct{ value any }

func (j jsonColumn) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j jsonColumn) Scan(column any) error {
	var text sql.NullString
	if err := text.Scan(column); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text.String), j.value)
}
