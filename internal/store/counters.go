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

const (
	selectCharges = `SELECT charges FROM counters WHERE id = $1`
	upsertCounter = `INSERT INTO counters (id, rule, subject, maximum, charges, expires_at) VALUES ($1, $2, $3, $4, $5, $6)
		 ON CONFLICT (id) DO UPDATE SET maximum = excluded.maximum, charges = excluded.charges, expires_at = excluded.expires_at`
)

// UpdateCounters fills in the Charges of counters, calls update, and saves
// them all if it returns true. No other update comes between.
func (s *Store) UpdateCounters(ctx context.Context, counters []Counter, update func() (save bool, err error)) error {
	keys := make([]string, len(counters))
	for i := range counters {
		keys[i] = counters[i].ID
	}
	return s.writeKeys(ctx, keys, func(plain *sql.Tx) error {
		tx := preparedTx{plain, s.prepared}
		for i := range counters {
			charges, err := queryRow(ctx, tx, oneColumn[string], selectCharges, counters[i].ID)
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

func saveCounter(ctx context.Context, tx querier, c Counter) error {
	if c.Charges == "" {
		_, err := tx.ExecContext(ctx, `DELETE FROM counters WHERE id = $1`, c.ID)
		return err
	}
	_, err := tx.ExecContext(ctx, upsertCounter, c.ID, c.Rule, c.Subject, c.Max, c.Charges, millis(c.Expires))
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
