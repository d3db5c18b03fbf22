package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"
)

// The states of a reply. Only the first two ever change.
const (
	ReplySending     = "sending"
	ReplyWaiting     = "waiting" // for a person, or for its delay
	ReplySent        = "sent"
	ReplyFailed      = "failed"
	ReplyUnconfirmed = "unconfirmed"
	ReplyCancelled   = "cancelled" // by a person
	ReplyReplaced    = "replaced"  // by a later reply
	ReplyExpired     = "expired"
)

// Reply is an answer to a thread, whether or not it is ever sent.
type Reply struct {
	ID       string
	Source   string
	Thread   string
	Digest   string // of the text
	Created  time.Time
	State    string
	Progress ReplyProgress
	Content  ReplyContent
}

// ReplyContent is what was said, masked, and by whom.
type ReplyContent struct {
	By         string  `json:"by"` // a person's name, or an agent's caller id
	ByEmail    string  `json:"by_email,omitempty"`
	Proposed   bool    `json:"proposed,omitempty"`
	Confidence float64 `json:"confidence,omitempty"`
	Text       string  `json:"text"`
	// Answers is the Seq of the last message that its author had seen.
	Answers     int64  `json:"answers,omitempty"`
	SealedAgent string `json:"agent,omitempty"` // the credentials with which it was proposed
}

// Author is the address, or else the id, of whoever wrote it.
func (c ReplyContent) Author() string { return cmp.Or(c.ByEmail, c.By) }

// ReplyProgress goes with a reply's state.
type ReplyProgress struct {
	Since  time.Time `json:"since"`
	CallID string    `json:"call_id,omitempty"`
	Note   string    `json:"note,omitempty"`
	// Reviewed is the Seq of the last message on the page where a person approved it.
	Reviewed int64 `json:"reviewed,omitempty"`
	// Echo is the key under which the source will find the sent message. It then counts as seen.
	Echo string `json:"echo,omitempty"`
}

// Open reports whether the reply's state may still change.
func (r *Reply) Open() bool { return r.State == ReplySending || r.State == ReplyWaiting }

const selectReplies = `SELECT id, source, thread, digest, created_at, state, progress, content FROM inbox_replies `

func replyColumns(r *Reply) []any {
	return []any{&r.ID, &r.Source, &r.Thread, &r.Digest, (*millis)(&r.Created), &r.State, jsonColumn{&r.Progress}, jsonColumn{&r.Content}}
}

// AddReply stores r and returns it, unless it repeats a reply of its thread that has its Digest and has not
// failed, been replaced or expired: then it returns the latest such. Within a thread, Created only grows.
func (s *Store) AddReply(ctx context.Context, r Reply, repeats func(earlier Reply) bool) (stored Reply, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		alike, err := queryRows(ctx, tx, replyColumns, selectReplies+`WHERE source = $1 AND thread = $2 AND digest = $3 AND state NOT IN ($4, $5, $6)
			ORDER BY created_at DESC LIMIT 100`, r.Source, r.Thread, r.Digest, ReplyFailed, ReplyReplaced, ReplyExpired)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(alike, repeats); at >= 0 {
			stored = alike[at]
			return nil
		}
		last, err := queryRow(ctx, tx, oneColumn[int64], `SELECT coalesce(max(created_at), 0) FROM inbox_replies WHERE source = $1 AND thread = $2`, r.Source, r.Thread)
		if err != nil {
			return err
		}
		r.Created = time.UnixMilli(max(r.Created.UnixMilli(), last+1))
		stored = r
		if err := s.trimReplies(ctx, tx, r.Source); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO inbox_replies (id, source, thread, digest, created_at, state, progress, content) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			r.ID, r.Source, r.Thread, r.Digest, millis(r.Created), r.State, jsonColumn{r.Progress}, jsonColumn{r.Content})
		return err
	})
	return stored, err
}

func (s *Store) trimReplies(ctx context.Context, tx *sql.Tx, source string) error {
	count, err := queryRow(ctx, tx, oneColumn[int], `SELECT count(*) FROM inbox_replies WHERE source = $1`, source)
	if err == nil && count >= s.keptPerSource {
		_, err = tx.ExecContext(ctx, `DELETE FROM inbox_replies WHERE id IN
			(SELECT id FROM inbox_replies WHERE source = $1 AND state NOT IN ($2, $3) ORDER BY created_at LIMIT $4)`,
			source, ReplySending, ReplyWaiting, count-s.keptPerSource+1)
	}
	return err
}

// ChangeReply stores the State and Progress that change gives an open reply, unless
// it returns an error. For a reply that is no longer open, the error is [ErrSpent].
func (s *Store) ChangeReply(ctx context.Context, id string, change func(*Reply) error) (r Reply, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		if r, err = queryRow(ctx, tx, replyColumns, selectReplies+`WHERE id = $1`, id); err != nil {
			return err
		}
		if !r.Open() {
			return ErrSpent
		}
		was := r.State
		if err := change(&r); err != nil {
			return err
		}
		switch r.State {
		case ReplyFailed, ReplyUnconfirmed:
			err = setTrouble(ctx, tx, r.Source, r.Thread, "reply "+r.State)
		case ReplySent:
			_, err = tx.ExecContext(ctx, `UPDATE inbox_threads SET trouble = '' WHERE source = $1 AND thread = $2 AND trouble <> $3`, r.Source, r.Thread, deliveryUnconfirmed)
		}
		if err != nil {
			return err
		}
		if r.Progress.Echo != "" {
			if err := s.rememberKeys(ctx, tx, r.Source, []string{r.Progress.Echo}); err != nil {
				return err
			}
		}
		return once(execCount(ctx, tx, `UPDATE inbox_replies SET state = $1, progress = $2 WHERE id = $3 AND state = $4`, r.State, jsonColumn{r.Progress}, id, was))
	})
	return r, err
}

// DeleteReply forgets a reply.
func (s *Store) DeleteReply(ctx context.Context, id string) error {
	_, err := s.writer.ExecContext(ctx, `DELETE FROM inbox_replies WHERE id = $1`, id)
	return err
}

// Reply returns one reply.
func (s *Store) Reply(ctx context.Context, id string) (Reply, error) {
	return queryRow(ctx, s.db, replyColumns, selectReplies+`WHERE id = $1`, id)
}

// Replies returns a thread's last replies before a time, and any earlier that still wait, newest first.
func (s *Store) Replies(ctx context.Context, source, thread string, before time.Time, limit int) ([]Reply, error) {
	return queryRows(ctx, s.db, replyColumns, selectReplies+`WHERE source = $1 AND thread = $2 AND created_at < $3 AND (state = $5 OR id IN
		(SELECT id FROM inbox_replies WHERE source = $1 AND thread = $2 AND created_at < $3 ORDER BY created_at DESC LIMIT $4)) ORDER BY created_at DESC`,
		source, thread, millis(before), limit, ReplyWaiting)
}

// RepliesIn returns a source's replies that are in one of the open states.
func (s *Store) RepliesIn(ctx context.Context, source, state string) ([]Reply, error) {
	return queryRows(ctx, s.db, replyColumns, selectReplies+`WHERE source = $1 AND state = $2 ORDER BY created_at`, source, state)
}
