package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// maxSends allows for some 30,000 messages a day, each filed under up to three keys.
const maxSends = 100_000

// RememberSend keeps a record until the given time, in place of any other under
// that key. It returns ErrFull, and keeps nothing, if a new key finds no room.
func (s *Store) RememberSend(ctx context.Context, key string, record []byte, until time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM sends WHERE id = $1 OR expires_at <= $2`, key, millis(time.Now())); err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, "sends", maxSends); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO sends (id, record, expires_at) VALUES ($1, $2, $3)`, key, string(record), millis(until))
		return err
	})
}

// RecallSend returns the record under a key, or nil if there is none or its time has passed.
func (s *Store) RecallSend(ctx context.Context, key string) ([]byte, error) {
	record, err := queryRow(ctx, s.db, oneColumn[[]byte], `SELECT record FROM sends WHERE id = $1 AND expires_at > $2`, key, millis(time.Now()))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return record, err
}
