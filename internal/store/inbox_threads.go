package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"
)

// Thread is one conversation of a source.
type Thread struct {
	Source    string
	Key       string
	Latest    int64 // the Seq of its last message
	Updated   time.Time
	Level     string // empty for the source's own
	AllowAuto bool
	Chat      Chat
	Trouble   string // such as "reply failed", until it is dismissed or put right
}

// Chat is a thread's chat with the handler.
type Chat struct {
	Project string `json:"place,omitempty"` // UPSTREAM/PROJECT
	ID      string `json:"id,omitempty"`
}

// ThreadSummary is a thread in a list.
type ThreadSummary struct {
	Thread
	Last    MessageContent // empty if it is no longer kept
	Waiting int            // replies
}

const (
	threadFields = `t.source, t.thread, t.latest, t.updated_at, t.autonomy, t.allow_auto, t.chat, t.trouble`

	deliveryUnconfirmed = "delivery " + MessageUnconfirmed
)

func threadColumns(t *Thread) []any {
	return []any{&t.Source, &t.Key, &t.Latest, (*millis)(&t.Updated), &t.Level, &t.AllowAuto, jsonColumn{&t.Chat}, &t.Trouble}
}

// Thread returns one thread.
func (s *Store) Thread(ctx context.Context, source, key string) (Thread, error) {
	return queryRow(ctx, s.db, threadColumns, `SELECT `+threadFields+` FROM inbox_threads t WHERE source = $1 AND thread = $2`, source, key)
}

// ThreadFilter narrows a list of threads.
type ThreadFilter string

// The filters. Any other lets all through.
const (
	AllThreads     ThreadFilter = ""
	WaitingThreads ThreadFilter = "waiting" // with a reply that waits
	FailedThreads  ThreadFilter = "failed"  // with trouble
)

var threadConditions = map[ThreadFilter]string{
	WaitingThreads: ` AND EXISTS (SELECT 1 FROM inbox_replies r WHERE r.source = own.source AND r.thread = own.thread AND r.state = $1)`,
	FailedThreads:  ` AND trouble <> ''`,
}

// Threads lists the threads of some sources: those with trouble, and then the latest first.
func (s *Store) Threads(ctx context.Context, sources []string, filter ThreadFilter, offset, limit int) ([]ThreadSummary, error) {
	args, marks := []any{ReplyWaiting, limit, offset}, []string{"''"}
	for _, source := range sources {
		args, marks = append(args, source), append(marks, fmt.Sprintf("$%d", len(args)+1))
	}
	return queryRows(ctx, s.db, func(t *ThreadSummary) []any { return append(threadColumns(&t.Thread), jsonColumn{&t.Last}, &t.Waiting) },
		`SELECT `+threadFields+`,
		        coalesce((SELECT content FROM inbox_messages m WHERE m.source = t.source AND m.seq = t.latest), '{}'),
		        (SELECT count(*) FROM inbox_replies r WHERE r.source = t.source AND r.thread = t.thread AND r.state = $1)
		 FROM (SELECT * FROM inbox_threads own WHERE source IN (`+strings.Join(marks, ", ")+`)`+threadConditions[filter]+`
		       ORDER BY trouble = '', updated_at DESC, latest DESC, source LIMIT $2 OFFSET $3) t
		 ORDER BY t.trouble = '', t.updated_at DESC, t.latest DESC, t.source`, args...)
}

// SetThreadAutonomy stores what a person has chosen for a thread.
func (s *Store) SetThreadAutonomy(ctx context.Context, source, key, level string, allowAuto bool) error {
	allowed := 0
	if allowAuto {
		allowed = 1
	}
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_threads SET autonomy = $1, allow_auto = $2 WHERE source = $3 AND thread = $4`, level, allowed, source, key)
	return err
}

// SetThreadChat stores a thread's chat.
func (s *Store) SetThreadChat(ctx context.Context, source, key string, chat Chat) error {
	_, err := s.writer.ExecContext(ctx, `UPDATE inbox_threads SET chat = $1 WHERE source = $2 AND thread = $3`, jsonColumn{chat}, source, key)
	return err
}

// TroubledThreads counts a source's threads that have trouble.
func (s *Store) TroubledThreads(ctx context.Context, source string) (int, error) {
	return queryRow(ctx, s.db, oneColumn[int], `SELECT count(*) FROM inbox_threads WHERE source = $1 AND trouble <> ''`, source)
}

// DismissTrouble forgets a thread's trouble.
func (s *Store) DismissTrouble(ctx context.Context, source, key string) error {
	return s.write(ctx, func(tx *sql.Tx) error { return setTrouble(ctx, tx, source, key, "") })
}

func setTrouble(ctx context.Context, tx *sql.Tx, source, key, trouble string) error {
	_, err := tx.ExecContext(ctx, `UPDATE inbox_threads SET trouble = $1 WHERE source = $2 AND thread = $3`, trouble, source, key)
	return err
}
