package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"
)

// keptSources is how many of the calls that set a mark are remembered.
const keptSources = 5

// Mark is a label on a caller.
type Mark struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// MarkSource is a call that set a mark.
type MarkSource struct {
	At        time.Time `json:"at"`
	CallID    string    `json:"call_id"`
	Upstream  string    `json:"upstream"`
	Tool      string    `json:"tool"`      // or the method
	Arguments string    `json:"arguments"` // masked, and cut short
}

// MarkHistory says how a caller came by a mark.
type MarkHistory struct {
	Since  time.Time    `json:"since,omitzero"`
	Calls  int          `json:"calls"`
	Latest []MarkSource `json:"latest"` // oldest first
}

// CallerMark is a mark for a person to look at.
type CallerMark struct {
	Caller string `json:"caller"`
	Mark
	MarkHistory
}

// add makes room at the cost of the tool that is listed most, so that a flood of one kind hides no other.
func (h *MarkHistory) add(source MarkSource) {
	h.Calls++
	h.Latest = append(slices.DeleteFunc(h.Latest, func(old MarkSource) bool {
		return old.Upstream == source.Upstream && old.Tool == source.Tool && old.Arguments == source.Arguments
	}), source)
	if len(h.Latest) <= keptSources {
		return
	}
	ofTool, ofUpstream := map[[2]string]int{}, map[string]int{}
	for _, s := range h.Latest {
		ofTool[[2]string{s.Upstream, s.Tool}]++
		ofUpstream[s.Upstream]++
	}
	crowding := func(s MarkSource) int {
		return ofTool[[2]string{s.Upstream, s.Tool}]*len(h.Latest) + ofUpstream[s.Upstream]
	}
	dropped := slices.Index(h.Latest, slices.MaxFunc(h.Latest, func(a, b MarkSource) int { return crowding(a) - crowding(b) }))
	h.Latest = slices.Delete(h.Latest, dropped, dropped+1)
}

// AddMarks labels a caller, and returns since when it has had each mark. One that it has already keeps
// the later expiry. It returns ErrFull, and adds none, if the caller would have more than limit.
func (s *Store) AddMarks(ctx context.Context, caller string, marks []Mark, source MarkSource, limit int) (since []time.Time, err error) {
	now := millis(source.At)
	err = s.writeKeys(ctx, []string{"marks " + caller}, func(tx *sql.Tx) error {
		since = nil
		anyNew := false
		for _, m := range marks {
			history, err := queryRow(ctx, tx, func(h *MarkHistory) []any { return []any{jsonColumn{h}} },
				`SELECT history FROM marks WHERE caller = $1 AND name = $2 AND expires_at > $3`, caller, m.Name, now)
			if errors.Is(err, ErrNotFound) {
				history, anyNew = MarkHistory{Since: source.At}, true
			} else if err != nil {
				return err
			}
			history.add(source)
			since = append(since, history.Since)
			_, err = tx.ExecContext(ctx,
				`INSERT INTO marks (caller, name, expires_at, history) VALUES ($1, $2, $3, $4)
				 ON CONFLICT (caller, name) DO UPDATE SET history = excluded.history,
				 expires_at = CASE WHEN excluded.expires_at > marks.expires_at THEN excluded.expires_at ELSE marks.expires_at END`,
				caller, m.Name, millis(m.Expires), jsonColumn{history})
			if err != nil {
				return err
			}
		}
		if !anyNew {
			return nil
		}
		count, err := queryRow(ctx, tx, oneColumn[int], `SELECT count(*) FROM marks WHERE caller = $1 AND expires_at > $2`, caller, now)
		if err == nil && count > limit {
			return ErrFull
		}
		return err
	})
	return since, err
}

// Marks returns a caller's marks that have not lapsed, by name.
func (s *Store) Marks(ctx context.Context, caller string, now time.Time) ([]Mark, error) {
	return queryRows(ctx, s.db, func(m *Mark) []any { return []any{&m.Name, (*millis)(&m.Expires)} },
		`SELECT name, expires_at FROM marks WHERE caller = $1 AND expires_at > $2 ORDER BY name`, caller, millis(now))
}

// MarkHistories returns the marks that last longest, of one caller or for "" of all, by caller.
func (s *Store) MarkHistories(ctx context.Context, caller string, now time.Time, limit int) ([]CallerMark, error) {
	whose := `caller = $1`
	if caller == "" {
		whose = `caller <> $1`
	}
	return queryRows(ctx, s.db, func(m *CallerMark) []any {
		return []any{&m.Caller, &m.Name, (*millis)(&m.Expires), jsonColumn{&m.MarkHistory}}
	}, `SELECT * FROM (SELECT caller, name, expires_at, history FROM marks WHERE `+whose+` AND expires_at > $2
		ORDER BY expires_at DESC LIMIT $3) AS latest ORDER BY caller, name DESC`, caller, millis(now), limit)
}

// ClearMarks removes the named marks of a caller, or all if none is named, and returns the names
// that it had. A name also stands for those that go on with a colon.
func (s *Store) ClearMarks(ctx context.Context, caller string, names []string, now time.Time) (cleared []string, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		cleared, err = queryRows(ctx, tx, oneColumn[string], `SELECT name FROM marks WHERE caller = $1 AND expires_at > $2 ORDER BY name`, caller, millis(now))
		cleared = slices.DeleteFunc(cleared, func(name string) bool {
			kind, _, _ := strings.Cut(name, ":")
			return len(names) > 0 && !slices.Contains(names, name) && !slices.Contains(names, kind)
		})
		if err != nil || len(cleared) == 0 {
			return err
		}
		for _, name := range cleared {
			if _, err := tx.ExecContext(ctx, `DELETE FROM marks WHERE caller = $1 AND name = $2`, caller, name); err != nil {
				return err
			}
		}
		return addNote(ctx, tx, "marks_cleared", NoteFields{Caller: caller, Marks: cleared[:min(len(cleared), 20)], Count: len(cleared)})
	})
	return cleared, err
}
