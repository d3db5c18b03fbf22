package store

import (
	"context"
	"database/sql"
	"time"
)

// deadTokensStay is how long an expired or revoked token is still recognised.
const deadTokensStay = 365 * 24 * time.Hour

// SweepSignIn deletes the tokens, clients, grants, signing keys, assertions and locks that have lapsed.
func (s *Store) SweepSignIn(ctx context.Context, now time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		for _, table := range []string{"grants", "clients", "signing_keys", "assertions", "locks"} {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE expires_at > 0 AND expires_at <= $1`, millis(now)); err != nil {
				return err
			}
		}
		if err := trimPeople(ctx, tx); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM tokens WHERE revoked_at BETWEEN 1 AND $1 OR expires_at BETWEEN 1 AND $1`,
			millis(now.Add(-deadTokensStay)))
		return err
	})
}
