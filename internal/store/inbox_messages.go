package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"
)

// The states of a message's delivery.
const (
	MessagePending     = "pending"
	MessageDelivering  = "delivering"
	MessageHeld        = "held" // the handler's call waits for approval
	MessageDelivered   = "delivered"
	MessageUnconfirmed = "unconfirmed" // it may have arrived, so only a person sends it again
	MessageRejected    = "rejected"
)

// Message is one message that a source has brought.
type Message struct {
	Source   string
	Seq      int64
	Thread   string
	Received time.Time
	State    string
	Delivery Delivery
	Content  MessageContent
}

// MessageContent is a stranger's text, masked.
type MessageContent struct {
	Sender string          `json:"sender"`
	Text   string          `json:"text"`
	Raw    json.RawMessage `json:"raw"`
}

// Delivery is how the attempts to deliver a message have gone, and what came of it.
type Delivery struct {
	ID           string    `json:"id,omitempty"` // by which a handler knows a repeat
	Attempts     int       `json:"attempts,omitempty"`
	Began        time.Time `json:"began,omitzero"` // the latest attempt
	MaybeArrived time.Time `json:"doubt,omitzero"` // when the first attempt began that may have arrived
	Error        string    `json:"error,omitempty"`
	// Declined says that a person undid or rejected a proposal while this was its thread's latest message.
	Declined bool `json:"declined,omitempty"`
}

const selectMessages = `SELECT source, seq, thread, received_at, state, delivery, content FROM inbox_messages `

func messageColumns(m *Message) []any {
	return []any{&m.Source, &m.Seq, &m.Thread, (*millis)(&m.Received), &m.State, jsonColumn{&m.Delivery}, jsonColumn{&m.Content}}
}

func insertMessage(ctx context.Context, tx *sql.Tx, m *Message) error {
	_, err := tx.ExecContext(ctx,
		`INSERT INTO inbox_messages (source, seq, thread, received_at, state, delivery, content) VALUES ($1, $2, $3, $4, $5, '{}', $6)`,
		m.Source, m.Seq, m.Thread, millis(m.Received), MessagePending, jsonColumn{m.Content})
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx,
		`INSERT INTO inbox_threads (source, thread, latest, updated_at, autonomy, allow_auto, chat) VALUES ($1, $2, $3, $4, '', 0, '{}')
		 ON CONFLICT (source, thread) DO UPDATE SET latest = excluded.latest, updated_at = excluded.updated_at`,
		m.Source, m.Thread, m.Seq, millis(m.Received))
	return err
}

// trimMessages makes room at the cost of the oldest messages, but never of one that is still to be delivered.
func (s *Store) trimMessages(ctx context.Context, tx *sql.Tx, source string) error {
	count, err := queryRow(ctx, tx, oneColumn[int], `SELECT count(*) FROM inbox_messages WHERE source = $1`, source)
	if err != nil || count <= s.keptPerSource {
		return err
	}
	deleted, err := execCount(ctx, tx, `DELETE FROM inbox_messages WHERE source = $1 AND seq IN
		(SELECT seq FROM inbox_messages WHERE source = $1 AND state IN ($2, $3, $4) ORDER BY seq LIMIT $5)`,
		source, MessageDelivered, MessageUnconfirmed, MessageRejected, count-s.keptPerSource)
	if err == nil && count-int(deleted) > s.keptPerSource {
		return fmt.Errorf("%w: more than %d messages would be waiting for delivery; mend the handler", ErrFull, s.keptPerSource)
	}
	return err
}

// pruneMessages spares a message that is still to be delivered, and counts one's age
// from its last attempt, so that a late one can still be answered or delivered again.
func pruneMessages(ctx context.Context, tx *sql.Tx, source string, before time.Time) error {
	old, err := queryRows(ctx, tx, func(m *Message) []any { return []any{&m.Seq, jsonColumn{&m.Delivery}} },
		`SELECT seq, delivery FROM inbox_messages WHERE source = $1 AND received_at < $2 AND state IN ($3, $4, $5)`,
		source, millis(before), MessageDelivered, MessageUnconfirmed, MessageRejected)
	for _, m := range old {
		if err == nil && m.Delivery.Began.Before(before) {
			_, err = tx.ExecContext(ctx, `DELETE FROM inbox_messages WHERE source = $1 AND seq = $2`, source, m.Seq)
		}
	}
	return err
}

// Message returns one message.
func (s *Store) Message(ctx context.Context, source string, seq int64) (Message, error) {
	return queryRow(ctx, s.db, messageColumns, selectMessages+`WHERE source = $1 AND seq = $2`, source, seq)
}

// Messages returns a thread's last messages before a Seq, newest first.
func (s *Store) Messages(ctx context.Context, source, thread string, before int64, limit int) ([]Message, error) {
	return queryRows(ctx, s.db, messageColumns, selectMessages+`WHERE source = $1 AND thread = $2 AND seq < $3 ORDER BY seq DESC LIMIT $4`,
		source, thread, before, limit)
}

// MessagesAfter returns a source's messages that follow a Seq, oldest first.
func (s *Store) MessagesAfter(ctx context.Context, source string, after int64, limit int) ([]Message, error) {
	return queryRows(ctx, s.db, messageColumns, selectMessages+`WHERE source = $1 AND seq > $2 ORDER BY seq LIMIT $3`, source, after, limit)
}

// UndeliveredMessages returns those that are pending, delivering or held, oldest first and without their Content.
func (s *Store) UndeliveredMessages(ctx context.Context, source string) ([]Message, error) {
	return queryRows(ctx, s.db, messageColumns,
		`SELECT source, seq, thread, received_at, state, delivery, '{}' FROM inbox_messages WHERE source = $1 AND state IN ($2, $3, $4) ORDER BY seq`,
		source, MessagePending, MessageDelivering, MessageHeld)
}

// ChangeMessage stores the State and Delivery that change gives a message, unless
// it returns an error. Of racing changes, each sees what the one before it left.
func (s *Store) ChangeMessage(ctx context.Context, source string, seq int64, change func(*Message) error) (m Message, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		if m, err = queryRow(ctx, tx, messageColumns, selectMessages+`WHERE source = $1 AND seq = $2`, source, seq); err != nil {
			return err
		}
		was := m.State
		if err := change(&m); err != nil {
			return err
		}
		if m.State == MessageUnconfirmed && was != m.State {
			err = setTrouble(ctx, tx, source, m.Thread, deliveryUnconfirmed)
		} else if was == MessageUnconfirmed && was != m.State {
			_, err = tx.ExecContext(ctx, `UPDATE inbox_threads SET trouble = '' WHERE source = $1 AND thread = $2 AND trouble = $3 AND NOT EXISTS
				(SELECT 1 FROM inbox_messages WHERE source = $1 AND thread = $2 AND state = $4 AND seq <> $5)`, source, m.Thread, deliveryUnconfirmed, was, seq)
		}
		if err != nil {
			return err
		}
		return once(execCount(ctx, tx, `UPDATE inbox_messages SET state = $1, delivery = $2 WHERE source = $3 AND seq = $4 AND state = $5`,
			m.State, jsonColumn{m.Delivery}, source, seq, was))
	})
	return m, err
}
