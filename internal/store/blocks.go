package store

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

const maxBlocks = 400_000

// Identity is the accounts of one person: each that has their address, at any provider.
type Identity struct {
	IDs   []string
	Email string
}

// Has reports whether an account is one of them.
func (who Identity) Has(id, email string) bool {
	return slices.Contains(who.IDs, id) || email != "" && email == who.Email
}

// keys are the rows of blocks that keep them out. Their ids do so even under a new address.
func (who Identity) keys() []string {
	if who.Email == "" {
		return who.IDs
	}
	return append(slices.Clip(who.IDs), "email:"+who.Email)
}

// Grants from before people were recorded name them too.
const knownAccounts = `(SELECT id, email FROM people UNION SELECT caller, lower(email) FROM grants WHERE issuer <> '') accounts`

// Identify finds a person by either an id or an address, and reports whether they have ever been seen.
func (s *Store) Identify(ctx context.Context, id, email string) (who Identity, seen bool, err error) {
	if id != "" {
		emails, err := queryRows(ctx, s.db, oneColumn[string], `SELECT email FROM `+knownAccounts+` WHERE id = $1 ORDER BY email DESC`, id)
		if err != nil || len(emails) == 0 || emails[0] == "" {
			return Identity{IDs: []string{id}}, len(emails) > 0, err
		}
		email = emails[0]
	}
	ids, err := queryRows(ctx, s.db, oneColumn[string], `SELECT id FROM `+knownAccounts+` WHERE email = $1 ORDER BY id`, email)
	return Identity{ids, email}, len(ids) > 0, err
}

// Ended counts what a person has lost.
type Ended struct{ Grants, Sessions, UpstreamCredentials int64 }

// Block keeps a person out, and ends their grants, console sessions and upstream credentials.
func (s *Store) Block(ctx context.Context, who Identity, now time.Time) (ended Ended, err error) {
	err = s.revoke(ctx, func(tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, "blocks", maxBlocks); err != nil {
			return err
		}
		for _, key := range who.keys() {
			if _, err := tx.ExecContext(ctx, `INSERT INTO blocks (who, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, key, millis(now)); err != nil {
				return err
			}
		}
		if ended, err = endSignIns(ctx, tx, who); err != nil {
			return err
		}
		for _, id := range who.IDs {
			connections, err := endConnections(ctx, tx, id, "", "blocked")
			if err != nil {
				return err
			}
			ended.UpstreamCredentials += int64(len(connections))
		}
		return addNote(ctx, tx, "person_blocked", who.note(ended))
	})
	return ended, err
}

func (who Identity) note(ended Ended) NoteFields {
	fields := NoteFields{Email: who.Email, GrantsEnded: ended.Grants}
	if len(who.IDs) > 0 {
		fields.Caller = who.IDs[0]
	}
	return fields
}

func endSignIns(ctx context.Context, tx *sql.Tx, who Identity) (ended Ended, err error) {
	for _, id := range who.IDs {
		grants, err := execCount(ctx, tx, `DELETE FROM grants WHERE caller = $1 AND issuer <> ''`, id)
		if err != nil {
			return ended, err
		}
		ended.Grants += grants
		if _, err := tx.ExecContext(ctx, `UPDATE people SET sealed_token = '' WHERE id = $1`, id); err != nil {
			return ended, err
		}
	}
	sessions, err := sessionsOf(ctx, tx, who)
	if err != nil {
		return ended, err
	}
	for _, session := range sessions {
		if _, err := tx.ExecContext(ctx, `DELETE FROM admin_sessions WHERE hash = $1`, session.hash); err != nil {
			return ended, err
		}
	}
	ended.Sessions = int64(len(sessions))
	return ended, nil
}

// Unblock lets a person sign in again, or returns ErrNotFound if they were not blocked.
func (s *Store) Unblock(ctx context.Context, who Identity) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		var lifted int64
		for _, key := range who.keys() {
			count, err := execCount(ctx, tx, `DELETE FROM blocks WHERE who = $1`, key)
			if err != nil {
				return err
			}
			lifted += count
		}
		if lifted == 0 {
			return ErrNotFound
		}
		return addNote(ctx, tx, "person_unblocked", who.note(Ended{}))
	})
}

// IsBlocked reports whether an account is kept out, by its id, its address, or the last address known of it.
func (s *Store) IsBlocked(ctx context.Context, id, email string) (bool, error) {
	return queryRow(ctx, s.db, oneColumn[bool],
		`SELECT EXISTS (SELECT 1 FROM blocks WHERE who IN ($1, $2, (SELECT 'email:' || email FROM people WHERE id = $1)))`, id, "email:"+email)
}

// BlockedStrangers lists those who are blocked and not among [Store.People]. Each has either an ID or an Email.
func (s *Store) BlockedStrangers(ctx context.Context) ([]Person, error) {
	return queryRows(ctx, s.db, func(p *Person) []any { return []any{&p.ID, &p.Email, (*millis)(&p.Blocked)} },
		`SELECT CASE WHEN who LIKE 'email:%' THEN '' ELSE who END, CASE WHEN who LIKE 'email:%' THEN substr(who, 7) ELSE '' END, created_at FROM blocks
		 WHERE NOT EXISTS (SELECT 1 FROM people WHERE id = who) AND NOT EXISTS (SELECT 1 FROM people WHERE email = substr(who, 7)) ORDER BY who`)
}
