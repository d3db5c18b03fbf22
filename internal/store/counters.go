package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Counter is what has been charged against one limit.
type Counter struct {
	ID                 string
	Rule, Subject, Max string    // for people to read
	Charges            string    // in the ledger's own form; empty for none
	Expires            time.Time // when the last charge lapses; zero for never
}

// Mark is a label on a caller.
type Mark struct {
	Name    string
	Expires time.Time
}

// UpdateCounters fills in the Charges of counters, calls update, and saves
// them all if it returns true. No other update comes between.
func (s *Store) UpdateCounters(ctx context.Context, counters []Counter, update func() (save bool, err error)) error {
	keys := make([]string, len(counters))
	for i := range counters {
		keys[i] = counters[i].ID
	}
	return s.writeKeys(ctx, keys, func(tx *sql.Tx) error {
		for i := range counters {
			charges, err := queryRow(ctx, tx, oneColumn[string], `SELECT charges FROM counters WHERE id = $1`, counters[i].ID)
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			counters[i].Charges = charges
		}
		if save, err := update(); err != nil || !save {
			return err
		}
		for _, c := range counters {
			if err := saveCounter(ctx, tx, c); err != nil {
				return err
			}
		}
		return nil
	})
}

func saveCounter(ctx context.Context, tx *sql.Tx, c Counter) error {
	if c.Charges == "" {
		_, err := tx.ExecContext(ctx, `DELETE FROM counters WHERE id = $1`, c.ID)
		return err
	}
	_, err := tx.ExecContext(ctx,
		`INSERT INTO counters (id, rule, subject, maximum, charges, expires_at) VALUES ($1, $2, $3, $4, $5, $6)
		 ON CONFLICT (id) DO UPDATE SET maximum = excluded.maximum, charges = excluded.charges, expires_at = excluded.expires_at`,
		c.ID, c.Rule, c.Subject, c.Max, c.Charges, millis(c.Expires))
	return err
}

// SweepLedger deletes lapsed counters and marks, and says how many counters are left.
func (s *Store) SweepLedger(ctx context.Context, now time.Time) (int, error) {
	if _, err := s.writer.ExecContext(ctx, `DELETE FROM counters WHERE expires_at > 0 AND expires_at <= $1`, millis(now)); err != nil {
		return 0, err
	}
	if _, err := s.writer.ExecContext(ctx, `DELETE FROM marks WHERE expires_at <= $1`, millis(now)); err != nil {
		return 0, err
	}
	return queryRow(ctx, s.db, oneColumn[int], `SELECT count(*) FROM counters`)
}

// AddMarks labels a caller. A mark that it has already keeps the later expiry.
// It returns ErrFull, and adds none, if the caller would have more than limit.
func (s *Store) AddMarks(ctx context.Context, caller string, marks []Mark, now time.Time, limit int) error {
	return s.writeKeys(ctx, []string{"marks " + caller}, func(tx *sql.Tx) error {
		for _, m := range marks {
			_, err := tx.ExecContext(ctx,
				`INSERT INTO marks (caller, name, expires_at) VALUES ($1, $2, $3)
				 ON CONFLICT (caller, name) DO UPDATE SET expires_at = excluded.expires_at WHERE excluded.expires_at > marks.expires_at`,
				caller, m.Name, millis(m.Expires))
			if err != nil {
				return err
			}
		}
		count, err := queryRow(ctx, tx, oneColumn[int],
			`SELECT count(*) FROM marks WHERE caller = $1 AND expires_at > $2`, caller, millis(now))
		if err == nil && count > limit {
			return ErrFull
		}
		return err
	})
}

// Marks returns a caller's marks that have not lapsed, by name.
func (s *Store) Marks(ctx context.Context, caller string, now time.Time) ([]Mark, error) {
	return queryRows(ctx, s.db, func(m *Mark) []any { return []any{&m.Name, (*millis)(&m.Expires)} },
		`SELECT name, expires_at FROM marks WHERE caller = $1 AND expires_at > $2 ORDER BY name`, caller, millis(now))
}
