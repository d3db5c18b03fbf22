package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"time"
)

// NoteFields says what was changed. Only the server writes the
// audit log, so a change leaves a note in the same transaction.
type NoteFields struct {
	At          time.Time `json:"at"` // when it happened, which may be before the server saw it
	Caller      string    `json:"caller,omitempty"`
	Email       string    `json:"email,omitempty"`
	ClientID    string    `json:"client_id,omitempty"`
	Scopes      []string  `json:"scopes,omitempty"`
	Grant       string    `json:"grant,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	Address     string    `json:"address,omitempty"`
	Key         string    `json:"key,omitempty"`
	Upstream    string    `json:"upstream,omitempty"`
	Tools       []string  `json:"tools,omitempty"`
	ApprovalID  string    `json:"approval_id,omitempty"`
	State       string    `json:"state,omitempty"`
	By          string    `json:"by,omitempty"`
	ByEmail     string    `json:"by_email,omitempty"`
	CallID      string    `json:"call_id,omitempty"`
	Tool        string    `json:"tool,omitempty"`
	Rules       []string  `json:"rules,omitempty"`
	Marks       []string  `json:"marks,omitempty"`
	Rule        string    `json:"rule,omitempty"`
	Count       int       `json:"count,omitempty"`
	GrantsEnded int64     `json:"grants_ended,omitempty"`
	Chain       string    `json:"chain,omitempty"`
	Replica     string    `json:"replica,omitempty"`
	LastSeq     uint64    `json:"last_seq,omitempty"`
	LastHash    string    `json:"last_hash,omitempty"`
}

func addNote(ctx context.Context, q querier, event string, fields NoteFields) error {
	fields.At = time.Now().UTC()
	if who, ok := ctx.Value(actorKey{}).(actor); ok {
		fields.By, fields.ByEmail, fields.Address = who.name, who.email, who.address
	}
	id := fmt.Sprintf("%019d-%s", fields.At.UnixNano(), rand.Text()) // sorts by time
	_, err := q.ExecContext(ctx, `INSERT INTO notes (id, event, fields) VALUES ($1, $2, $3)`,
		id, event, jsonColumn{fields})
	return err
}

// DeliverNotes gives the waiting notes to deliver, oldest first, and forgets
// each one that it takes. Of several replicas, one gets each note.
func (s *Store) DeliverNotes(ctx context.Context, deliver func(event string, fields any) error) error {
	type note struct {
		id, event string
		fields    NoteFields
	}
	notes, err := queryRows(ctx, s.db, func(n *note) []any { return []any{&n.id, &n.event, jsonColumn{&n.fields}} },
		`SELECT id, event, fields FROM notes ORDER BY id LIMIT 1000`)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // stopping before a commit would deliver its note again
	for _, n := range notes {
		err := s.writeKeys(ctx, []string{n.id}, func(tx *sql.Tx) error {
			if taken, err := execCount(ctx, tx, `DELETE FROM notes WHERE id = $1`, n.id); taken == 0 {
				return err
			}
			return deliver(n.event, n.fields)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
