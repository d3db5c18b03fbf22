package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

const (
	maxOpenHolds    = 10_000
	maxHoldBytes    = 1 << 30 // of open holds, and of those whose results are kept
	holdResultsStay = 30 * time.Minute
)

// ErrTooManyHolds means that one caller has as many open holds as it may.
var ErrTooManyHolds = errors.New("too many holds")

// HoldRow is the row of a held call. It is open until Ended is set.
type HoldRow struct {
	ID         string
	State      string
	Key        string // empty once repeats no longer join it
	Caller     string
	Ref        string
	Unreported bool // the owner of Ref has yet to learn of its end
	Created    time.Time
	Ended      time.Time
	Due        time.Time // when a server next has something to do with it
	Details    string

	Arguments    string // masked
	SealedCall   string
	SealedResult string
}

// HoldChange alters a hold, and returns the note to leave for the audit log, if any.
type HoldChange func(*HoldRow) (*NoteFields, error)

const holdFields = `id, state, call_key, caller, ref, untold, created_at, ended_at, due_at, details`

// Lists leave out what is sealed.
const (
	selectHold  = `SELECT ` + holdFields + `, arguments, sealed_call, sealed_result FROM holds `
	selectHolds = `SELECT ` + holdFields + `, arguments, '', '' FROM holds `
)

func holdColumns(h *HoldRow) []any {
	return []any{&h.ID, &h.State, &h.Key, &h.Caller, &h.Ref, &h.Unreported, (*millis)(&h.Created), (*millis)(&h.Ended), (*millis)(&h.Due),
		&h.Details, &h.Arguments, &h.SealedCall, &h.SealedResult}
}

type holdsSoFar struct {
	sameKey string // the id of the hold that has it
	pending int    // of the caller's
}

// AddHold stores h unless a hold has its key, and returns the id of the one that has it now.
func (s *Store) AddHold(ctx context.Context, h HoldRow, perCaller int, note NoteFields) (id string, err error) {
	// A caller can ask any number of times, so what adds nothing must not take the lock that all writers share.
	known, err := queryRow(ctx, s.db, func(k *holdsSoFar) []any { return []any{&k.sameKey, &k.pending} },
		`SELECT coalesce((SELECT id FROM holds WHERE call_key = $1 AND call_key <> ''), ''),
		 (SELECT count(*) FROM holds WHERE ended_at = 0 AND state = 'pending' AND caller = $2)`, h.Key, h.Caller)
	switch {
	case err != nil || known.sameKey != "":
		return known.sameKey, err
	case known.pending >= perCaller:
		return "", ErrTooManyHolds
	}
	err = s.write(ctx, func(tx *sql.Tx) error {
		id, err = queryRow(ctx, tx, oneColumn[string], `SELECT id FROM holds WHERE call_key = $1 AND call_key <> ''`, h.Key)
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		if err := checkHoldRoom(ctx, tx, h.Caller, perCaller); err != nil {
			return err
		}
		id = h.ID
		return insertHold(ctx, tx, h, note)
	})
	return id, err
}

// ReplaceHold ends one hold by change, and stores next under its key.
func (s *Store) ReplaceHold(ctx context.Context, id string, change HoldChange, next HoldRow, note NoteFields) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := changeHold(ctx, tx, id, func(old *HoldRow) (*NoteFields, error) {
			next.Key, old.Key = old.Key, ""
			return change(old)
		})
		if err != nil {
			return err
		}
		return insertHold(ctx, tx, next, note)
	})
}

func checkHoldRoom(ctx context.Context, tx *sql.Tx, caller string, perCaller int) error {
	used, err := queryRow(ctx, tx, func(n *[3]int64) []any { return []any{&n[0], &n[1], &n[2]} },
		`SELECT count(CASE WHEN ended_at = 0 THEN 1 END), count(CASE WHEN caller = $1 AND state = 'pending' THEN 1 END), coalesce(sum(bytes), 0)
		 FROM holds WHERE ended_at = 0 OR ended_at > $2`, caller, millis(time.Now().Add(-holdResultsStay)))
	switch open, own, bytes := used[0], used[1], used[2]; {
	case err != nil:
		return err
	case own >= int64(perCaller):
		return ErrTooManyHolds
	case open >= maxOpenHolds || bytes >= maxHoldBytes:
		return fmt.Errorf("%w: %d calls are held, and they and the kept results take %d MiB; the limits are %d and %d MiB", ErrFull, open, bytes>>20, maxOpenHolds, maxHoldBytes>>20)
	}
	return nil
}

func (h *HoldRow) bytes() int {
	return len(h.Details) + len(h.Arguments) + len(h.SealedCall) + len(h.SealedResult)
}

func insertHold(ctx context.Context, tx *sql.Tx, h HoldRow, note NoteFields) error {
	_, err := tx.ExecContext(ctx,
		`INSERT INTO holds (`+holdFields+`, arguments, sealed_call, sealed_result, bytes) VALUES ($1, $2, $3, $4, $5, 0, $6, 0, $7, $8, $9, $10, '', $11)`,
		h.ID, h.State, h.Key, h.Caller, h.Ref, millis(h.Created), millis(h.Due), h.Details, h.Arguments, h.SealedCall, h.bytes())
	if err != nil {
		return err
	}
	return noteHold(ctx, tx, &note)
}

func noteHold(ctx context.Context, tx *sql.Tx, note *NoteFields) error {
	if note != nil {
		if err := addNote(ctx, tx, "approval", *note); err != nil {
			return err
		}
	}
	return putSetting(ctx, tx, "holds", rand.Text())
}

// ChangeHold applies change, unless it returns an error, and returns the hold
// as it then is. Of racing changes, each sees what the one before it left.
func (s *Store) ChangeHold(ctx context.Context, id string, change HoldChange) (h HoldRow, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		h, err = changeHold(ctx, tx, id, change)
		return err
	})
	return h, err
}

func changeHold(ctx context.Context, tx *sql.Tx, id string, change HoldChange) (HoldRow, error) {
	old, err := queryRow(ctx, tx, holdColumns, selectHold+`WHERE id = $1`, id)
	if err != nil {
		return old, err
	}
	h := old
	note, err := change(&h)
	if err != nil {
		return old, err
	}
	untold := 0
	if h.Unreported {
		untold = 1
	}
	err = once(execCount(ctx, tx,
		`UPDATE holds SET state = $1, call_key = $2, untold = $3, ended_at = $4, due_at = $5, details = $6, arguments = $7, sealed_call = $8, sealed_result = $9,
		 bytes = $10 WHERE id = $11 AND state = $12 AND due_at = $13`,
		h.State, h.Key, untold, millis(h.Ended), millis(h.Due), h.Details, h.Arguments, h.SealedCall, h.SealedResult, h.bytes(), id, old.State, millis(old.Due)))
	if err != nil {
		return old, err
	}
	return h, noteHold(ctx, tx, note)
}

// RenewHold moves the due time of a hold that is still in the given state.
func (s *Store) RenewHold(ctx context.Context, id, state string, due time.Time) error {
	return once(execCount(ctx, s.writer, `UPDATE holds SET due_at = $1 WHERE id = $2 AND state = $3`, millis(due), id, state))
}

// DeleteHold forgets a hold that has ended.
func (s *Store) DeleteHold(ctx context.Context, id string) error {
	_, err := s.writer.ExecContext(ctx, `DELETE FROM holds WHERE id = $1 AND ended_at > 0`, id)
	return err
}

// TrimHolds forgets all but the last so many of the holds that ended before a time.
func (s *Store) TrimHolds(ctx context.Context, before time.Time, keep int) error {
	_, err := s.writer.ExecContext(ctx,
		`DELETE FROM holds WHERE untold = 0 AND call_key = '' AND ended_at > 0 AND ended_at <=
		 (SELECT ended_at FROM holds WHERE ended_at > 0 AND ended_at < $1 ORDER BY ended_at DESC LIMIT 1 OFFSET $2)`, millis(before), keep)
	return err
}

// Hold returns one hold, whole.
func (s *Store) Hold(ctx context.Context, id string) (HoldRow, error) {
	return queryRow(ctx, s.db, holdColumns, selectHold+`WHERE id = $1`, id)
}

// HoldState returns only the state of a hold.
func (s *Store) HoldState(ctx context.Context, id string) (string, error) {
	return queryRow(ctx, s.db, oneColumn[string], `SELECT state FROM holds WHERE id = $1`, id)
}

// HoldByKey returns the id and state of the hold that has a key.
func (s *Store) HoldByKey(ctx context.Context, key string) (HoldRow, error) {
	return queryRow(ctx, s.db, func(h *HoldRow) []any { return []any{&h.ID, &h.State} }, `SELECT id, state FROM holds WHERE call_key = $1 AND call_key <> ''`, key)
}

// OpenHolds lists the holds in a state that is not an end, oldest first.
func (s *Store) OpenHolds(ctx context.Context, state string) ([]HoldRow, error) {
	return queryRows(ctx, s.db, holdColumns, selectHolds+`WHERE ended_at = 0 AND state = $1 ORDER BY created_at, id`, state)
}

// CountOpenHolds counts the holds in a state that is not an end.
func (s *Store) CountOpenHolds(ctx context.Context, state string) (int, error) {
	return queryRow(ctx, s.db, oneColumn[int], `SELECT COUNT(*) FROM holds WHERE ended_at = 0 AND state = $1`, state)
}

// EndedHolds lists the holds that ended last.
func (s *Store) EndedHolds(ctx context.Context, limit int) ([]HoldRow, error) {
	return queryRows(ctx, s.db, holdColumns, selectHolds+`WHERE ended_at > 0 ORDER BY ended_at DESC LIMIT $1`, limit)
}

// HoldsByRef lists the latest holds with a reference, newest first.
func (s *Store) HoldsByRef(ctx context.Context, ref string, limit int) ([]HoldRow, error) {
	return queryRows(ctx, s.db, holdColumns, selectHolds+`WHERE ref = $1 AND ref <> '' ORDER BY created_at DESC, id LIMIT $2`, ref, limit)
}

// DueHolds returns the ids, states and callers of holds whose time has come, but for those in the state except.
// It gives only the first of each caller's, so that one caller's backlog hides nobody else's.
func (s *Store) DueHolds(ctx context.Context, now time.Time, except string) ([]HoldRow, error) {
	return queryRows(ctx, s.db, func(h *HoldRow) []any { return []any{&h.ID, &h.State, &h.Caller} },
		`SELECT id, state, caller FROM (
		   SELECT id, state, caller, due_at, row_number() OVER (PARTITION BY caller, state ORDER BY due_at) AS place
		   FROM holds WHERE due_at <= $1 AND state <> $2) AS due
		 WHERE place <= 100 ORDER BY due_at LIMIT 500`, millis(now), except)
}

// UnreportedHolds returns the ids of holds that are Unreported, in the order of their ends.
func (s *Store) UnreportedHolds(ctx context.Context) ([]string, error) {
	return queryRows(ctx, s.db, oneColumn[string], `SELECT id FROM holds WHERE untold = 1 ORDER BY ended_at LIMIT 500`)
}

// HoldsVersion changes whenever a hold is added or changed.
func (s *Store) HoldsVersion(ctx context.Context) (string, error) {
	return setting[string](ctx, s.db, "holds")
}

// HoldCallers returns the callers who have a hold that repeats join.
func (s *Store) HoldCallers(ctx context.Context) ([]string, error) {
	return queryRows(ctx, s.db, oneColumn[string], `SELECT DISTINCT caller FROM holds WHERE call_key <> ''`)
}

// GrantsInUse returns the ids of a caller's grants to one client that were used since the given time.
func (s *Store) GrantsInUse(ctx context.Context, caller, clientID string, since time.Time) ([]string, error) {
	return queryRows(ctx, s.db, oneColumn[string],
		`SELECT id FROM grants WHERE client_id = $1 AND caller = $2 AND used_at >= $3 AND stage = $4 AND expires_at > $5`,
		clientID, caller, millis(since), StageActive, millis(time.Now()))
}

// LiveToken finds the token of that name that is not revoked.
func (s *Store) LiveToken(ctx context.Context, name string) (Token, error) {
	return queryRow(ctx, s.db, tokenColumns, selectTokens+`WHERE name = $1 AND revoked_at = 0`, name)
}
