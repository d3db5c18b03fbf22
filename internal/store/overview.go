package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

func counterColumns(c *Counter) []any {
	return []any{&c.ID, &c.Rule, &c.Subject, &c.Max, &c.Charges, (*millis)(&c.Expires)}
}

const counterFields = `id, rule, subject, maximum, charges, expires_at`

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// FindCounters returns up to limit counters that have not lapsed, and have the text in their rule or subject.
func (s *Store) FindCounters(ctx context.Context, text string, now time.Time, limit int) ([]Counter, error) {
	return queryRows(ctx, s.db, counterColumns,
		`SELECT `+counterFields+` FROM counters
		 WHERE (expires_at = 0 OR expires_at > $1)
		 AND lower(rule || ' ' || subject || coalesce((SELECT ' email:' || email FROM people WHERE people.id = subject), '')) LIKE lower($2) ESCAPE '!' LIMIT $3`,
		millis(now), "%"+likeEscaper.Replace(text)+"%", limit)
}

// ResetCounter forgets a counter's charges, notes that for the audit log, and returns it as it was.
func (s *Store) ResetCounter(ctx context.Context, id string) (c Counter, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		if c, err = queryRow(ctx, tx, counterColumns, `DELETE FROM counters WHERE id = $1 RETURNING `+counterFields, id); err != nil {
			return err
		}
		return addNote(ctx, tx, "cap_reset", NoteFields{Rule: c.Rule, Key: c.Subject})
	})
	return c, err
}

// OpenHoldIDs lists the ids of the holds in a state that is not an end, oldest first.
func (s *Store) OpenHoldIDs(ctx context.Context, state string) ([]string, error) {
	return queryRows(ctx, s.db, oneColumn[string], `SELECT id FROM holds WHERE ended_at = 0 AND state = $1 ORDER BY created_at, id`, state)
}

// UnacceptedTools gives the upstream of each tool that is listed in a form that nobody has accepted.
func (s *Store) UnacceptedTools(ctx context.Context) (upstreams []string, err error) {
	return queryRows(ctx, s.db, oneColumn[string], `SELECT upstream FROM pins WHERE seen <> '' AND seen <> accepted`)
}
