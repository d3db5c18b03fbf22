package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
)

// PasswordCaller is the caller id of everyone who signed in with the password.
const PasswordCaller = "password"

// Password is the stored form of the clients' password. The zero value is none.
type Password struct {
	Hash       string `json:"hash"`
	Configured bool   `json:"configured"` // it came from the configuration, and was not generated
}

// Access is the state that decides whether anyone can sign in.
type Access struct {
	Off        bool
	Password   Password
	HasTokens  bool // revoked ones do not count
	HasClients bool // made by an administrator
	// Revocations changes whenever a token, grant or key is withdrawn. While it
	// stays the same, what has been verified needs no second look.
	Revocations string
}

// Key returns the 32 random bytes of that name, making them the first time.
func (s *Store) Key(ctx context.Context, name string) ([]byte, error) {
	fresh := make([]byte, 32)
	rand.Read(fresh)
	var text string
	err := s.write(ctx, func(tx *sql.Tx) (err error) {
		text, err = queryRow(ctx, tx, oneColumn[string],
			`INSERT INTO settings (name, value) VALUES ($1, $2)
			 ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value`,
			"key:"+name, hex.EncodeToString(fresh))
		return err
	})
	if err != nil {
		return nil, err
	}
	return hex.DecodeString(text)
}

// SetOff turns the off switch, and notes that for the audit log.
func (s *Store) SetOff(ctx context.Context, off bool) error {
	event := "on"
	if off {
		event = "off"
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := putSetting(ctx, tx, "off", off); err != nil {
			return err
		}
		return addNote(ctx, tx, event, NoteFields{})
	})
}

// Off reports whether Postern is switched off.
func (s *Store) Off(ctx context.Context) (bool, error) {
	return setting[bool](ctx, s.db, "off")
}

// Access reads the present [Access]. It fails if the store is no longer the one that was pinned.
func (s *Store) Access(ctx context.Context) (Access, error) {
	var seal string
	access, err := queryRow(ctx, s.db,
		func(a *Access) []any {
			return []any{jsonColumn{&a.Off}, jsonColumn{&a.Password}, &a.HasTokens, &a.HasClients, &a.Revocations, &seal}
		},
		`SELECT coalesce((SELECT value FROM settings WHERE name = 'off'), 'false'),
		        coalesce((SELECT value FROM settings WHERE name = 'password'), '{}'),
		        EXISTS (SELECT 1 FROM tokens WHERE revoked_at = 0),
		        EXISTS (SELECT 1 FROM clients WHERE origin = 'created'),
		        coalesce((SELECT value FROM settings WHERE name = 'revocations'), ''),
		        coalesce((SELECT value FROM settings WHERE name = 'key:seal'), '')`)
	if err == nil {
		err = s.checkPinned(seal)
	}
	return access, err
}

// revoke is [Store.write] for a change that withdraws a credential.
func (s *Store) revoke(ctx context.Context, change func(*sql.Tx) error) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return putSetting(ctx, tx, "revocations", rand.Text())
	})
}

// SetPassword stores the password. If its hash is another than before, the
// grants made with the old one end.
func (s *Store) SetPassword(ctx context.Context, password Password) error {
	return s.revoke(ctx, func(tx *sql.Tx) error {
		old, err := setting[Password](ctx, tx, "password")
		if err != nil {
			return err
		}
		if err := putSetting(ctx, tx, "password", password); err != nil {
			return err
		}
		switch {
		case old.Hash == password.Hash || old.Hash == "" && password.Configured: // which serve or reload records
			return nil
		case old.Hash == "":
			return addNote(ctx, tx, "password_created", NoteFields{Caller: PasswordCaller})
		}
		ended, err := execCount(ctx, tx, `DELETE FROM grants WHERE caller = $1`, PasswordCaller)
		if err != nil {
			return err
		}
		if _, err := endConnections(ctx, tx, PasswordCaller, "", "password-changed"); err != nil {
			return err
		}
		event := "password_changed"
		if password.Hash == "" {
			event = "password_removed"
		}
		return addNote(ctx, tx, event, NoteFields{Caller: PasswordCaller, GrantsEnded: ended})
	})
}

// setting returns the zero T for a setting that was never put.
func setting[T any](ctx context.Context, q querier, name string) (T, error) {
	value, err := queryRow(ctx, q, func(v *T) []any { return []any{jsonColumn{v}} },
		`SELECT value FROM settings WHERE name = $1`, name)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return value, err
}

func putSetting(ctx context.Context, q querier, name string, value any) error {
	_, err := q.ExecContext(ctx,
		`INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`,
		name, jsonColumn{value})
	return err
}
