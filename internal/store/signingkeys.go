package store

import (
	"context"
	"database/sql"
	"time"
)

const maxSigningKeys = 100

// SigningKey signs access tokens, or, once it has an expiry, only verifies them.
type SigningKey struct {
	ID      string    `json:"id"`
	Private string    `json:"-"` // a JSON Web Key
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

const signingKeyFields = `id, private_key, created_at, expires_at`

func signingKeyColumns(k *SigningKey) []any {
	return []any{&k.ID, &k.Private, (*millis)(&k.Created), (*millis)(&k.Expires)}
}

// SigningKeys lists the keys in force, with the one that signs first.
func (s *Store) SigningKeys(ctx context.Context, now time.Time) ([]SigningKey, error) {
	return queryRows(ctx, s.db, signingKeyColumns,
		`SELECT `+signingKeyFields+` FROM signing_keys WHERE expires_at = 0 OR expires_at > $1 ORDER BY expires_at > 0, created_at DESC`, millis(now))
}

// AddFirstSigningKey stores key, unless there is one that signs.
func (s *Store) AddFirstSigningKey(ctx context.Context, key SigningKey) error {
	return addSigningKey(ctx, s.writer, key)
}

// RotateSigningKey makes key the one that signs. All others verify for overlap at most.
func (s *Store) RotateSigningKey(ctx context.Context, key SigningKey, overlap time.Duration) error {
	return s.revoke(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE signing_keys SET expires_at = $1 WHERE expires_at = 0 OR expires_at > $1`, millis(key.Created.Add(overlap)))
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM signing_keys WHERE expires_at <= $1`, millis(key.Created)); err != nil {
			return err
		}
		if err := checkRoom(ctx, tx, "signing_keys", maxSigningKeys); err != nil {
			return err
		}
		if err := addSigningKey(ctx, tx, key); err != nil {
			return err
		}
		return addNote(ctx, tx, "key_rotated", NoteFields{Key: key.ID})
	})
}

func addSigningKey(ctx context.Context, q querier, key SigningKey) error {
	_, err := q.ExecContext(ctx, `INSERT INTO signing_keys (`+signingKeyFields+`) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		signingKeyColumns(&key)...)
	return err
}
