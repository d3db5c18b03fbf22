package store

import (
	"context"
	"database/sql"
	"time"
)

// Past this many people, the one seen longest ago makes way.
const maxPeople = 200_000

// Person is someone whom an identity provider has vouched for, as it last described them.
type Person struct {
	ID        string    `json:"id"`              // oidc:ISSUER#SUB
	Email     string    `json:"email,omitempty"` // verified, and in lower case
	Groups    []string  `json:"groups,omitempty"`
	FirstSeen time.Time `json:"first_seen,omitzero"`
	LastSeen  time.Time `json:"last_seen,omitzero"`
	Blocked   time.Time `json:"blocked,omitzero"`
	Rechecked bool      `json:"rechecked"` // the provider can be asked about them again
}

const selectPeople = `SELECT id, email, group_names, first_seen_at, last_seen_at, sealed_token <> '',
	coalesce((SELECT min(created_at) FROM blocks WHERE who IN (people.id, 'email:' || people.email)), 0) FROM people `

func personColumns(p *Person) []any {
	return []any{&p.ID, &p.Email, jsonColumn{&p.Groups}, (*millis)(&p.FirstSeen), (*millis)(&p.LastSeen), &p.Rechecked, (*millis)(&p.Blocked)}
}

// SeePerson records p's address and groups, and that they were here. An access token
// often has no address, so the last one known stays, for a block to find them by.
func (s *Store) SeePerson(ctx context.Context, p Person, now time.Time) error {
	return s.writeKeys(ctx, []string{p.ID}, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx,
			`INSERT INTO people (id, email, group_names, first_seen_at, last_seen_at) VALUES ($1, $2, $3, $4, $4)
			 ON CONFLICT (id) DO UPDATE SET email = coalesce(nullif(excluded.email, ''), people.email),
			     group_names = excluded.group_names, last_seen_at = excluded.last_seen_at`,
			p.ID, p.Email, jsonColumn{p.Groups}, millis(now))
		return err
	})
}

// People lists all who have been seen, those seen last first.
func (s *Store) People(ctx context.Context) ([]Person, error) {
	return queryRows(ctx, s.db, personColumns, selectPeople+`ORDER BY last_seen_at DESC, id`)
}

// Person finds someone by id.
func (s *Store) Person(ctx context.Context, id string) (Person, error) {
	return queryRow(ctx, s.db, personColumns, selectPeople+`WHERE id = $1`, id)
}

func trimPeople(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx,
		`DELETE FROM people WHERE last_seen_at <= (SELECT last_seen_at FROM people ORDER BY last_seen_at DESC LIMIT 1 OFFSET $1)`, maxPeople)
	return err
}
