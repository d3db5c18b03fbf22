package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
)

// ProviderToken is what lets Postern ask a provider about a person again.
type ProviderToken struct {
	Person string
	Sealed string
	Due    time.Time
}

// SetProviderToken stores the token of someone whom [Store.SeePerson] has recorded.
func (s *Store) SetProviderToken(ctx context.Context, t ProviderToken) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE people SET sealed_token = $1, check_at = $2 WHERE id = $3`, t.Sealed, millis(t.Due), t.Person)
	return err
}

// TakeDueProviderTokens returns up to limit tokens that are due, and makes them due again at
// retry, so that no other replica uses them meanwhile. It first forgets those
// of people who have no grant, and have not been seen since idleSince.
func (s *Store) TakeDueProviderTokens(ctx context.Context, now, retry, idleSince time.Time, limit int) (due []ProviderToken, err error) {
	const isDue = `sealed_token <> '' AND check_at <= $1`
	if some, err := queryRow(ctx, s.db, oneColumn[bool], `SELECT EXISTS (SELECT 1 FROM people WHERE `+isDue+`)`, millis(now)); !some {
		return nil, err
	}
	err = s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE people SET sealed_token = '' WHERE `+isDue+` AND last_seen_at < $2
			AND NOT EXISTS (SELECT 1 FROM grants WHERE caller = people.id AND issuer <> '')`, millis(now), millis(idleSince))
		if err != nil {
			return err
		}
		due, err = queryRows(ctx, tx, func(t *ProviderToken) []any { return []any{&t.Person, &t.Sealed} },
			`UPDATE people SET check_at = $2 WHERE id IN (SELECT id FROM people WHERE `+isDue+` ORDER BY check_at LIMIT $3) RETURNING id, sealed_token`,
			millis(now), millis(retry), limit)
		return err
	})
	return due, err
}

// Description is what a provider says of a person.
type Description struct {
	Email      string
	Groups     []string
	Attributes json.RawMessage
}

// RenewProviderToken stores next in place of old. Unless now is nil, it also puts that in the
// person's grants and console sessions. It returns ErrSpent if a later sign-in or a block has replaced old.
func (s *Store) RenewProviderToken(ctx context.Context, old, next ProviderToken, now *Description) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		err := once(execCount(ctx, tx, `UPDATE people SET sealed_token = $1, check_at = $2 WHERE id = $3 AND sealed_token = $4`,
			next.Sealed, millis(next.Due), old.Person, old.Sealed))
		if err != nil || now == nil {
			return err
		}
		return describePerson(ctx, tx, old.Person, now)
	})
}

func describePerson(ctx context.Context, tx *sql.Tx, id string, now *Description) error {
	if _, err := tx.ExecContext(ctx, `UPDATE people SET email = coalesce(nullif($1, ''), email), group_names = $2 WHERE id = $3`,
		now.Email, jsonColumn{now.Groups}, id); err != nil {
		return err
	}
	grants, err := queryRows(ctx, tx, grantColumns, `SELECT `+grantFields+` FROM grants WHERE caller = $1 AND issuer <> ''`, id)
	if err != nil {
		return err
	}
	for _, g := range grants {
		g.Groups, g.Attributes = now.Groups, now.Attributes
		if _, err := tx.ExecContext(ctx, `UPDATE grants SET email = $1, rights = $2 WHERE id = $3`, now.Email, jsonColumn{g.Rights}, g.ID); err != nil {
			return err
		}
	}
	sessions, err := sessionsOf(ctx, tx, Identity{IDs: []string{id}})
	if err != nil {
		return err
	}
	for _, session := range sessions {
		session.Email, session.Groups, session.Attributes = now.Email, now.Groups, now.Attributes
		if _, err := tx.ExecContext(ctx, `UPDATE admin_sessions SET admin = $1 WHERE hash = $2`, jsonColumn{session.Admin}, session.hash); err != nil {
			return err
		}
	}
	return nil
}

// EndDisowned ends the grants and console sessions of someone whose token the
// provider has refused. Its error is that of [Store.RenewProviderToken].
func (s *Store) EndDisowned(ctx context.Context, refused ProviderToken) error {
	return s.revoke(ctx, func(tx *sql.Tx) error {
		emails, err := queryRows(ctx, tx, oneColumn[string], `SELECT email FROM people WHERE id = $1 AND sealed_token = $2`, refused.Person, refused.Sealed)
		if err := once(int64(len(emails)), err); err != nil {
			return err
		}
		ended, err := endSignIns(ctx, tx, Identity{IDs: []string{refused.Person}})
		if err != nil {
			return err
		}
		return addNote(ctx, tx, "person_signed_out", NoteFields{Caller: refused.Person, Email: emails[0], GrantsEnded: ended.Grants, Reason: "refused-by-provider"})
	})
}
