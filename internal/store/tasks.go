package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"time"
)

// A caller's oldest tasks are forgotten to make room, since the app has made the new one already.
const (
	maxTasksPerCaller     = 1000
	maxTaskBytesPerCaller = 64 << 20

	selectTasks = `SELECT caller, upstream, number, sealed FROM tasks `
)

// Task is an MCP task, as the proxy has sealed it.
type Task struct {
	Caller, Upstream string
	Number           int64 // orders one caller's tasks; set by the store
	Sealed           string
}

func taskColumns(t *Task) []any { return []any{&t.Caller, &t.Upstream, &t.Number, &t.Sealed} }

// hashKey makes a key that PostgreSQL can index of any text.
func hashKey(id string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(id))) }

// AddTask keeps a task until the given time, in place of any other of that id.
func (s *Store) AddTask(ctx context.Context, id string, t Task, until time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM tasks WHERE id = $1 OR expires_at <= $2 OR id IN (
			SELECT id FROM (SELECT id, count(*) OVER newer AS newer_tasks, sum(size) OVER newer AS newer_bytes
				FROM tasks WHERE caller = $3 WINDOW newer AS (ORDER BY number DESC)) AS own
			WHERE newer_tasks >= $4 OR newer_bytes > $5)`,
			hashKey(id), millis(time.Now()), t.Caller, maxTasksPerCaller, maxTaskBytesPerCaller-len(t.Sealed))
		if err != nil {
			return err
		}
		last, err := queryRow(ctx, tx, oneColumn[int64], `SELECT coalesce(max(number), 0) FROM tasks WHERE caller = $1`, t.Caller)
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO tasks (id, caller, upstream, number, size, sealed, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
				hashKey(id), t.Caller, t.Upstream, last+1, len(t.Sealed), t.Sealed, millis(until))
		}
		return err
	})
}

// Task returns the task of an id, or ErrNotFound.
func (s *Store) Task(ctx context.Context, id string) (Task, error) {
	return queryRow(ctx, s.db, taskColumns, selectTasks+`WHERE id = $1 AND expires_at > $2`, hashKey(id), millis(time.Now()))
}

// TasksOf returns a caller's tasks at one upstream, or at all for "", whose numbers come after the given one.
func (s *Store) TasksOf(ctx context.Context, caller, upstream string, after int64, limit int) ([]Task, error) {
	return queryRows(ctx, s.db, taskColumns,
		selectTasks+`WHERE caller = $1 AND $2 IN (upstream, '') AND number > $3 AND expires_at > $4 ORDER BY number LIMIT $5`,
		caller, upstream, after, millis(time.Now()), limit)
}
