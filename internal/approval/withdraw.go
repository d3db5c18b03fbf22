package approval

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

// Withdraw cancels the holds of a person who has been blocked, and takes their
// approvals off the holds that still wait. It returns how many it cancelled.
func (s *Service) Withdraw(ctx context.Context, who store.Identity, by Approver) (cancelled int, err error) {
	theirs := func(h *HeldCall) bool { return who.Has(h.Caller, h.Email) || who.Has(h.Author, h.AuthorEmail) }
	theirVote := func(v Vote) bool { return who.Has(v.By, v.Email) }
	for _, state := range []State{Pending, Approved} {
		holds, err := s.holdsOf(s.store.OpenHolds(ctx, string(state)))
		if err != nil {
			return cancelled, err
		}
		for _, h := range holds {
			if !theirs(&h) && !slices.ContainsFunc(h.Approvals, theirVote) {
				continue
			}
			row, err := s.change(ctx, h.ID, func(r *record, now time.Time) error {
				switch {
				case r.State != Pending && r.State != Approved:
					return errMovedOn
				case theirs(&r.HeldCall):
					r.decided(by, now)
					r.end(Cancelled, "The person who made it has been blocked.", now)
				default:
					if r.Approvals = slices.DeleteFunc(r.Approvals, theirVote); r.HasTerms() && r.Needs() == "" {
						return nil // the others suffice, and no further approval could release it again
					}
					r.State = Pending
					r.decided(Approver{}, time.Time{})
					r.schedule(now)
				}
				return nil
			})
			if err != nil && !errors.Is(err, errMovedOn) {
				return cancelled, err
			}
			if err == nil && State(row.State) == Cancelled {
				cancelled++
			}
		}
	}
	return cancelled, nil
}
