package store

import "database/sql"

func aRefusedHoldWaitsForNoWriter(s *subject) {
	ctx := s.Context()
	add := func(key, caller string) (string, error) {
		return s.AddHold(ctx, HoldRow{ID: key, State: "pending", Key: key, Caller: caller, Created: noon, Due: noon}, 1, NoteFields{})
	}
	s.equal(valueOf(add("first", "ann")), "first")
	s.ok(s.other.write(ctx, func(*sql.Tx) error {
		s.is(errorOf(add("second", "ann")), ErrTooManyHolds)
		s.equal(valueOf(add("first", "ann")), "first")
		return nil
	}))
	s.equal(valueOf(add("third", "bob")), "third")
}
