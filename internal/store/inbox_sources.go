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

var tablesOfASource = []string{"inbox_seen", "inbox_threads", "inbox_messages", "inbox_replies"}

// ErrLeaseLost says that another server runs the source now.
var ErrLeaseLost = errors.New("another server has taken the source over")

// Source is what is known of one source.
type Source struct {
	Name        string
	LeaseUntil  time.Time
	Bookmark    json.RawMessage
	Status      SourceStatus
	Undelivered int
	Gap         Gap
}

// Gap says that messages of a source are, or may be, missing. It stays until a person dismisses it.
type Gap struct {
	Text  string    `json:"text,omitempty"`
	Found time.Time `json:"found,omitzero"`
}

// SourceIdentity is what is kept of a source's configuration, for when that has been renamed or removed.
type SourceIdentity struct {
	Upstream string        `json:"upstream"`
	App      string        `json:"app"`   // a digest of the upstream's keys
	Reads    string        `json:"reads"` // a digest of the resources, or of the tool and its arguments
	Keep     time.Duration `json:"keep"`
}

// SourceStatus is what the server that runs a source last said of it.
type SourceStatus struct {
	State         string    `json:"state"`
	Error         string    `json:"error,omitempty"`
	DeliveryError string    `json:"delivery_error,omitempty"`
	LastError     string    `json:"last_error,omitempty"` // stays when the trouble has passed
	LastErrorAt   time.Time `json:"last_error_at,omitzero"`
	Removed       time.Time `json:"removed,omitzero"` // from the configuration

	Identity SourceIdentity `json:"identity,omitzero"`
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
			return []any{&r.Name, (*millis)(&r.LeaseUntil), jsonColumn{&r.Bookmark}, jsonColumn{&r.Status}, jsonColumn{&r.Gap}, &r.Undelivered}
		},
		`SELECT name, lease_until, bookmark, status, gap, (SELECT count(*) FROM inbox_messages WHERE source = name AND state = $1)
		 FROM inbox_sources ORDER BY name`, MessagePending)
}

// RenameSource moves all that is known of a source to a name that is not in use. The error may be [ErrLeaseLost].
func (s *Store) RenameSource(ctx context.Context, from, to, holder string) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		n, err := execCount(ctx, tx, `UPDATE inbox_sources SET name = $1 WHERE name = $2 AND holder = $3`, to, from, holder)
		if err == nil && n == 0 {
			return ErrLeaseLost
		}
		for _, table := range tablesOfASource {
			if err == nil {
				_, err = tx.ExecContext(ctx, `UPDATE `+table+` SET source = $1 WHERE source = $2`, to, from)
			}
		}
		return err
	})
}

// DismissGap forgets a source's gap.
func (s *Store) DismissGap(ctx context.Context, name string) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_sources SET gap = '{}' WHERE name = $1`, name)
	return err
}

// DemandRead asks for a source to be read, and returns the number of that demand.
func (s *Store) DemandRead(ctx context.Context, name string) (ticket int64, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		ticket, err = queryRow(ctx, tx, oneColumn[int64], `UPDATE inbox_sources SET reads_demanded = reads_demanded + 1 WHERE name = $1 RETURNING reads_demanded`, name)
		return err
	})
	return ticket, err
}

// DemandedReads returns the numbers of the latest demand, and of the latest that has been met.
func (s *Store) DemandedReads(ctx context.Context, name string) (demanded, done int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT reads_demanded, reads_done FROM inbox_sources WHERE name = $1`, name).Scan(&demanded, &done)
	return demanded, done, err
}

// ConfirmRead meets the demands up to a number.
func (s *Store) ConfirmRead(ctx context.Context, name string, ticket int64) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_sources SET reads_done = $1 WHERE name = $2 AND reads_done < $1`, ticket, name)
	return err
}

// ForgetSource deletes all that is known of a source, unless another holder's lease still runs.
func (s *Store) ForgetSource(ctx context.Context, name, holder string, now time.Time) (forgotten bool, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		n, err := execCount(ctx, tx, `DELETE FROM inbox_sources WHERE name = $1 AND (holder = $2 OR lease_until <= $3)`, name, holder, millis(now))
		if forgotten = n == 1; !forgotten {
			return err
		}
		for _, table := range tablesOfASource {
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
	Gap            Gap  // if it has a Text
	ForgetKeys     bool // those from before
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
		if in.Gap.Text != "" {
			_, err = tx.ExecContext(ctx, `UPDATE inbox_sources SET gap = $1 WHERE name = $2`, jsonColumn{in.Gap}, in.Source)
		}
		if in.ForgetKeys && err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM inbox_seen WHERE source = $1`, in.Source)
		}
		if err != nil {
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
