package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// One statement takes this much at most.
const (
	bulkValues = 400
	bulkBytes  = 4 << 20
)

// inserter adds rows to a table, many to a statement.
type inserter struct {
	tx      *sql.Tx
	table   string
	columns []string

	values []any
	bytes  int
}

func (in *inserter) add(ctx context.Context, row ...any) error {
	in.values = append(in.values, row...)
	for _, value := range row {
		if text, ok := value.(string); ok {
			in.bytes += len(text)
		}
	}
	if len(in.values) < bulkValues && in.bytes < bulkBytes {
		return nil
	}
	return in.flush(ctx)
}

func (in *inserter) flush(ctx context.Context) error {
	if len(in.values) == 0 {
		return nil
	}
	var statement strings.Builder
	fmt.Fprintf(&statement, "INSERT INTO %s (%s) VALUES ($1", in.table, strings.Join(in.columns, ", "))
	for i := 1; i < len(in.values); i++ {
		if i%len(in.columns) == 0 {
			fmt.Fprintf(&statement, "), ($%d", i+1)
		} else {
			fmt.Fprintf(&statement, ", $%d", i+1)
		}
	}
	_, err := in.tx.ExecContext(ctx, statement.String()+")", in.values...)
	in.values, in.bytes = in.values[:0], 0
	return err
}

// eachRow scans one row at a time into columns, for more rows than fit in memory.
func eachRow(ctx context.Context, q querier, columns []any, each func() error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}
