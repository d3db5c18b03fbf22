package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
)

// Pin is what is known of one tool. Accepted and Seen are definitions, one a line, or empty.
type Pin struct {
	Upstream, Tool string
	Accepted, Seen string
}

// PinChange is a pin to store, and the audit event that goes with it, if any.
type PinChange struct {
	Pin
	Event  string
	Forget bool // remove the pin
}

const (
	maxPins         = 100_000 // for one upstream
	maxNotedTools   = 100     // the names in one audit event
	maxNotedName    = 200
	selectPins      = `SELECT upstream, tool, accepted, seen FROM pins `
	selectPinsOfOne = selectPins + `WHERE upstream = $1 ORDER BY tool`
)

func pinColumns(p *Pin) []any { return []any{&p.Upstream, &p.Tool, &p.Accepted, &p.Seen} }

// Pins returns the pins of one upstream, or of all for "".
func (s *Store) Pins(ctx context.Context, upstream string) ([]Pin, error) {
	if upstream == "" {
		return queryRows(ctx, s.db, pinColumns, selectPins+`ORDER BY upstream, tool`)
	}
	return queryRows(ctx, s.db, pinColumns, selectPinsOfOne, upstream)
}

// RemovedTools names the tools that were accepted, and that their upstreams no longer list.
func (s *Store) RemovedTools(ctx context.Context) ([]Pin, error) {
	return queryRows(ctx, s.db, pinColumns, `SELECT upstream, tool, '', '' FROM pins WHERE seen = '' AND accepted <> '' ORDER BY upstream, tool`)
}

// PinsVersion changes whenever a pin does.
func (s *Store) PinsVersion(ctx context.Context) (string, error) {
	return setting[string](ctx, s.db, "pins")
}

// ChangePins stores what change makes of an upstream's pins.
func (s *Store) ChangePins(ctx context.Context, upstream string, change func([]Pin) ([]PinChange, error)) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		pins, err := queryRows(ctx, tx, pinColumns, selectPinsOfOne, upstream)
		if err != nil {
			return err
		}
		changes, err := change(pins)
		if err != nil || len(changes) == 0 {
			return err
		}
		notes := map[string]NoteFields{}
		for _, c := range changes {
			if err := putPin(ctx, tx, c); err != nil {
				return err
			}
			note := notes[c.Event]
			if note.Upstream, note.Count = upstream, note.Count+1; len(note.Tools) < maxNotedTools {
				note.Tools = append(note.Tools, fmt.Sprintf("%.*s", maxNotedName, c.Tool))
			}
			notes[c.Event] = note
		}
		delete(notes, "")
		for event, note := range notes {
			if err := addNote(ctx, tx, event, note); err != nil {
				return err
			}
		}
		if err := putSetting(ctx, tx, "pins", rand.Text()); err != nil {
			return err
		}
		count, err := queryRow(ctx, tx, oneColumn[int], `SELECT count(*) FROM pins WHERE upstream = $1`, upstream)
		if err == nil && count > maxPins {
			err = fmt.Errorf("%w: the upstream has listed more than %d different tools", ErrFull, maxPins)
		}
		return err
	})
}

func putPin(ctx context.Context, tx *sql.Tx, p PinChange) (err error) {
	if p.Forget {
		_, err = tx.ExecContext(ctx, `DELETE FROM pins WHERE upstream = $1 AND tool = $2`, p.Upstream, p.Tool)
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO pins (upstream, tool, accepted, seen) VALUES ($1, $2, $3, $4)
		ON CONFLICT (upstream, tool) DO UPDATE SET accepted = excluded.accepted, seen = excluded.seen`,
		p.Upstream, p.Tool, p.Accepted, p.Seen)
	return err
}
