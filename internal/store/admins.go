package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"
)

// Past this many sessions, the oldest make way.
const maxAdminSessions = 1000

// Admin is someone who has signed in to the console. All but ID are of a person from an outside provider.
type Admin struct {
	ID         string          `json:"id"`
	Issuer     string          `json:"issuer,omitempty"`
	Subject    string          `json:"subject,omitempty"`
	Email      string          `json:"email,omitempty"`
	Groups     []string        `json:"groups,omitempty"`
	Attributes json.RawMessage `json:"attributes,omitempty"`
}

// AddAdminSession starts a session, notes that for the audit log, and clears out those that have lapsed.
func (s *Store) AddAdminSession(ctx context.Context, hash string, admin Admin, now, expires time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx,
			`DELETE FROM admin_sessions WHERE expires_at <= $1 OR hash = (SELECT hash FROM admin_sessions ORDER BY expires_at DESC LIMIT 1 OFFSET $2)`,
			millis(now), maxAdminSessions-1)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO admin_sessions (hash, admin, expires_at) VALUES ($1, $2, $3)`, hash, jsonColumn{admin}, millis(expires))
		if err != nil {
			return err
		}
		return addNote(ctx, tx, "console_sign_in", NoteFields{})
	})
}

// AdminSession finds the holder of a session that has not lapsed.
func (s *Store) AdminSession(ctx context.Context, hash string, now time.Time) (Admin, error) {
	return queryRow(ctx, s.db, func(a *Admin) []any { return []any{jsonColumn{a}} },
		`SELECT admin FROM admin_sessions WHERE hash = $1 AND expires_at > $2`, hash, millis(now))
}

type adminSession struct {
	Admin
	hash string
}

// sessionsOf reads them all, which maxAdminSessions keeps cheap.
func sessionsOf(ctx context.Context, q querier, who Identity) ([]adminSession, error) {
	all, err := queryRows(ctx, q, func(s *adminSession) []any { return []any{&s.hash, jsonColumn{&s.Admin}} }, `SELECT hash, admin FROM admin_sessions`)
	return slices.DeleteFunc(all, func(s adminSession) bool { return !who.Has(s.ID, s.Email) }), err
}

// EndAdminSession signs its holder out, and notes that for the audit log.
func (s *Store) EndAdminSession(ctx context.Context, hash string) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM admin_sessions WHERE hash = $1`, hash); err != nil {
			return err
		}
		return addNote(ctx, tx, "console_sign_out", NoteFields{})
	})
}

type (
	actorKey struct{}
	actor    struct{ name, email, address string }
)

// WithActor has the audit log say who made the changes that are stored under ctx.
func WithActor(ctx context.Context, admin Admin, address string) context.Context {
	return context.WithValue(ctx, actorKey{}, actor{admin.ID, admin.Email, address})
}
