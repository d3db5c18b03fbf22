package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxPerSource is twice what one read of a source may hold.
const maxPerSource = 10_000

// ErrLeaseLost says that another server runs the source now.
var ErrLeaseLost = errors.New("another server has taken the source over")

// Source is what is known of one source.
type Source struct {
	Name        string
	LeaseUntil  time.Time
	Bookmark    json.RawMessage
	Status      SourceStatus
	Undelivered int
}

// SourceStatus is what the server that runs a source last said of it.
type SourceStatus struct {
	State         string    `json:"state"`
	Error         string    `json:"error,omitempty"`
	DeliveryError string    `json:"delivery_error,omitempty"`
	LastError     string    `json:"last_error,omitempty"` // stays when the trouble has passed
	LastErrorAt   time.Time `json:"last_error_at,omitzero"`
}

// LeaseSource takes or renews a source's lease, and reports false if another holder's still runs.
func (s *Store) LeaseSource(ctx context.Context, name, holder string, now, until time.Time) (bool, error) {
	n, err := execCount(ctx, s.writer,
		`INSERT INTO inbox_sources (name, holder, lease_until, head, bookmark, status) VALUES ($1, $2, $3, 0, '{}', '{}')
		 ON CONFLICT (name) DO UPDATE SET holder = $2, lease_until = $3 WHERE inbox_sources.holder = $2 OR inbox_sources.lease_until <= $4`,
		name, holder, millis(until), millis(now))
	return n == 1, err
}

// ReleaseSource lets another server take the source at once.
func (s *Store) ReleaseSource(ctx context.Context, name, holder string) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_sources SET lease_until = 0 WHERE name = $1 AND holder = $2`, name, holder)
	return err
}

// SetSourceStatus does nothing unless holder has the lease.
func (s *Store) SetSourceStatus(ctx context.Context, name, holder string, status SourceStatus) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_sources SET status = $1 WHERE name = $2 AND holder = $3`, jsonColumn{status}, name, holder)
	return err
}

// Sources lists the sources by name.
func (s *Store) Sources(ctx context.Context) ([]Source, error) {
	return queryRows(ctx, s.db,
		func(r *Source) []any {
			return []any{&r.Name, (*millis)(&r.LeaseUntil), jsonColumn{&r.Bookmark}, jsonColumn{&r.Status}, &r.Undelivered}
		},
		`SELECT name, lease_until, bookmark, status, (SELECT count(*) FROM inbox_messages WHERE source = name AND state = $1)
		 FROM inbox_sources ORDER BY name`, MessagePending)
}

// ForgetSource deletes all that is known of a source, unless another holder's lease still runs.
func (s *Store) ForgetSource(ctx context.Context, name, holder string, now time.Time) (forgotten bool, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		n, err := execCount(ctx, tx, `DELETE FROM inbox_sources WHERE name = $1 AND (holder = $2 OR lease_until <= $3)`, name, holder, millis(now))
		if forgotten = n == 1; !forgotten {
			return err
		}
		for _, table := range []string{"inbox_seen", "inbox_threads", "inbox_messages", "inbox_replies"} {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE source = $1`, name); err != nil {
				return err
			}
		}
		return nil
	})
	return forgotten, err
}

// SeenKeys returns those of the keys that a source has had. The value is true for
// one so old that it must be given to [Store.FileMessages] again, to be kept.
func (s *Store) SeenKeys(ctx context.Context, source string, keys []string) (map[string]bool, error) {
	type row struct {
		key string
		age int64
	}
	seen := map[string]bool{}
	for some := range slices.Chunk(keys, 500) {
		args, marks := []any{source}, make([]string, len(some))
		for i, key := range some {
			args, marks[i] = append(args, key), fmt.Sprintf("$%d", i+2)
		}
		rows, err := queryRows(ctx, s.db, func(r *row) []any { return []any{&r.key, &r.age} },
			`SELECT item, head - seq FROM inbox_seen JOIN inbox_sources ON name = source WHERE source = $1 AND item IN (`+strings.Join(marks, ", ")+`)`, args...)
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			seen[r.key] = r.age > int64(s.keptPerSource)
		}
	}
	return seen, nil
}

// Intake is what one read of a source adds.
type Intake struct {
	Source, Holder string
	Messages       []Message // with Thread, Received and Content
	Keys           []string  // to remember
	Bookmark       json.RawMessage
}

// FileMessages stores all of an intake or none. The error may be [ErrLeaseLost] or [ErrFull].
func (s *Store) FileMessages(ctx context.Context, in Intake) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		head, err := queryRow(ctx, tx, oneColumn[int64],
			`UPDATE inbox_sources SET head = head + $1, bookmark = $2 WHERE name = $3 AND holder = $4 RETURNING head`,
			len(in.Messages), string(in.Bookmark), in.Source, in.Holder)
		if errors.Is(err, ErrNotFound) {
			return ErrLeaseLost
		} else if err != nil {
			return err
		}
		for i, m := range in.Messages {
			m.Source, m.Seq = in.Source, head-int64(len(in.Messages)-1-i)
			if err := insertMessage(ctx, tx, &m); err != nil {
				return err
			}
		}
		if len(in.Messages) > 0 {
			if err := s.trimMessages(ctx, tx, in.Source); err != nil {
				return err
			}
		}
		return s.rememberKeys(ctx, tx, in.Source, in.Keys)
	})
}

func (s *Store) rememberKeys(ctx context.Context, tx *sql.Tx, source string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	head, err := queryRow(ctx, tx, oneColumn[int64], `UPDATE inbox_sources SET head = head + $1 WHERE name = $2 RETURNING head`, len(keys), source)
	if err != nil {
		return err
	}
	for _, key := range keys {
		_, err := tx.ExecContext(ctx,
			`INSERT INTO inbox_seen (source, item, seq) VALUES ($1, $2, $3) ON CONFLICT (source, item) DO UPDATE SET seq = excluded.seq`, source, key, head)
		if err != nil {
			return err
		}
	}
	// A message moves head twice: once for itself, and once for its key.
	_, err = tx.ExecContext(ctx, `DELETE FROM inbox_seen WHERE source = $1 AND seq <= $2`, source, head-4*int64(s.keptPerSource))
	return err
}

// PruneInbox deletes a source's settled messages and replies from before a time,
// and the threads that are left empty, unless a person has set something on them or a reply is open.
func (s *Store) PruneInbox(ctx context.Context, source string, before time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		err := pruneMessages(ctx, tx, source, before)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM inbox_replies WHERE source = $1 AND created_at < $2 AND state NOT IN ($3, $4)`,
				source, millis(before), ReplySending, ReplyWaiting)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM inbox_threads WHERE source = $1 AND autonomy = '' AND allow_auto = 0
				AND NOT EXISTS (SELECT 1 FROM inbox_messages m WHERE m.source = $1 AND m.thread = inbox_threads.thread)
				AND thread NOT IN (SELECT thread FROM inbox_replies WHERE source = $1 AND state IN ($2, $3))`, source, ReplySending, ReplyWaiting)
		}
		return err
	})
}
