package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
)

const maxTokens = 100_000

// Rights is what a credential brings to input.caller.
type Rights struct {
	Scopes     []string        `json:"scopes,omitempty"`
	Groups     []string        `json:"groups,omitempty"`
	Attributes json.RawMessage `json:"attributes,omitempty"`
}

// Token is a named token. Its times are zero for what has not happened or never will.
type Token struct {
	Hash string `json:"-"`
	Name string `json:"name"`
	Rights
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
	Used    time.Time `json:"last_used,omitzero"`
}

// Caller is the caller id of the token's holder.
func (t *Token) Caller() string { return "token:" + t.Name }

const selectTokens = `SELECT hash, name, rights, created_at, expires_at, revoked_at, used_at FROM tokens `

func tokenColumns(t *Token) []any {
	return []any{&t.Hash, &t.Name, jsonColumn{&t.Rights},
		(*millis)(&t.Created), (*millis)(&t.Expires), (*millis)(&t.Revoked), (*millis)(&t.Used)}
}

// AddToken stores a token. It returns ErrExists if a live one has its name.
func (s *Store) AddToken(ctx context.Context, t Token) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, "tokens", maxTokens); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx,
			`UPDATE tokens SET revoked_at = expires_at WHERE name = $1 AND revoked_at = 0 AND expires_at BETWEEN 1 AND $2`,
			t.Name, millis(t.Created))
		if err != nil {
			return err
		}
		added, err := execCount(ctx, tx,
			`INSERT INTO tokens (hash, name, rights, created_at, expires_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			t.Hash, t.Name, jsonColumn{t.Rights}, millis(t.Created), millis(t.Expires))
		if err != nil {
			return err
		}
		if added == 0 {
			return ErrExists
		}
		// The holder of an expired token of this name may have been someone else.
		if _, err := endConnections(ctx, tx, t.Caller(), "", "token-replaced"); err != nil {
			return err
		}
		return addNote(ctx, tx, "token_created", NoteFields{Caller: t.Caller(), Scopes: t.Scopes})
	})
}

// Token finds a token by its hash, even an expired or revoked one.
func (s *Store) Token(ctx context.Context, hash string) (Token, error) {
	return queryRow(ctx, s.db, tokenColumns, selectTokens+`WHERE hash = $1`, hash)
}

// Tokens lists the tokens that are not revoked, by name.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return queryRows(ctx, s.db, tokenColumns, selectTokens+`WHERE revoked_at = 0 ORDER BY name`)
}

// TouchToken records a use.
func (s *Store) TouchToken(ctx context.Context, hash string, now time.Time) error {
	_, err := s.writer.ExecContext(unsynced(ctx), `UPDATE tokens SET used_at = $1 WHERE hash = $2`, millis(now), hash)
	return err
}

// RevokeToken revokes the token of that name.
func (s *Store) RevokeToken(ctx context.Context, name string, now time.Time) error {
	return s.revoke(ctx, func(tx *sql.Tx) error {
		t, err := queryRow(ctx, tx, tokenColumns, selectTokens+`WHERE name = $1 AND revoked_at = 0`, name)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE tokens SET revoked_at = $1 WHERE hash = $2`, millis(now), t.Hash); err != nil {
			return err
		}
		if _, err := endConnections(ctx, tx, t.Caller(), "", "token-revoked"); err != nil {
			return err
		}
		return addNote(ctx, tx, "token_revoked", NoteFields{Caller: t.Caller()})
	})
}
