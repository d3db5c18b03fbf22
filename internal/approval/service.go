package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
)

// ErrNotFound says that no hold has the id.
var ErrNotFound = errors.New("there is no such hold")

// DecidedError says that a decision came too late.
type DecidedError struct {
	State State
	By    string
}

func (e *DecidedError) Error() string {
	if e.By != "" {
		return fmt.Sprintf("it is no longer pending: %s decided it, and its state is %s", e.By, e.State)
	}
	return fmt.Sprintf("it is no longer pending: its state is %s", e.State)
}

// Service is the holds in one store. Reading and deciding need nothing more; a
// server also calls [Service.Start].
type Service struct {
	store *store.Store
	box   *seal.Box

	parts       Parts
	settings    atomic.Pointer[Settings]
	draining    atomic.Bool
	running     atomic.Int64
	runningHere sync.Map // by id, the callers of those that run here, whatever their leases say
	wake        chan struct{}

	refreshing sync.Mutex
	snapshot   atomic.Pointer[snapshot]
}

// Open returns the service for a store.
func Open(ctx context.Context, state *store.Store) (*Service, error) {
	key, err := state.Key(ctx, "holds")
	if err != nil {
		return nil, err
	}
	s := &Service{store: state, wake: make(chan struct{}, 1)}
	if s.box, err = seal.New(key); err != nil {
		return nil, err
	}
	s.settings.Store(&Settings{})
	s.snapshot.Store(&snapshot{outdated: make(chan struct{})})
	return s, s.refresh(ctx)
}

// Pending lists the holds that wait, oldest first.
func (s *Service) Pending(ctx context.Context) ([]HeldCall, error) {
	holds, err := s.holdsOf(s.store.OpenHolds(ctx, string(Pending)))
	now := time.Now()
	return slices.DeleteFunc(holds, func(h HeldCall) bool { return !now.Before(h.Expires) }), err
}

// CountPending counts the holds that wait, without reading them.
func (s *Service) CountPending(ctx context.Context) (int, error) {
	return s.store.CountOpenHolds(ctx, string(Pending))
}

// Recent lists the holds that have been released and not ended, and then the last that ended, newest first.
func (s *Service) Recent(ctx context.Context, limit int) ([]HeldCall, error) {
	var rows []store.HoldRow
	for _, state := range []State{Approved, Running} {
		some, err := s.store.OpenHolds(ctx, string(state))
		if err != nil {
			return nil, err
		}
		rows = append(rows, some...)
	}
	ended, err := s.store.EndedHolds(ctx, limit)
	rows = append(rows, ended...)
	return s.holdsOf(rows[:min(len(rows), limit)], err)
}

// ByRef lists the latest holds of calls that were made with this Ref, in any state, newest first.
func (s *Service) ByRef(ctx context.Context, ref string, limit int) ([]HeldCall, error) {
	return s.holdsOf(s.store.HoldsByRef(ctx, ref, limit))
}

// Get returns one hold, or [ErrNotFound].
func (s *Service) Get(ctx context.Context, id string) (HeldCall, error) {
	row, err := s.store.Hold(ctx, tidy(id))
	if errors.Is(err, store.ErrNotFound) {
		err = ErrNotFound
	}
	if err != nil {
		return HeldCall{}, err
	}
	return s.holdOf(&row)
}

// tidy takes an id as people paste it, and keeps from the database what no id could be.
func tidy(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	if strings.TrimLeft(id, "0123456789abcdef") != "" {
		return ""
	}
	return id
}

// Approve adds an approval to a pending hold, which releases it unless it needs more.
// The error may be [ErrNotFound], a [DecidedError] or an [IneligibleError].
func (s *Service) Approve(ctx context.Context, id string, by Approver) (HeldCall, error) {
	return s.decide(ctx, id, by, Approved)
}

// Reject ends a hold that has not begun to run. Its errors are those of [Service.Approve].
func (s *Service) Reject(ctx context.Context, id string, by Approver) (HeldCall, error) {
	return s.decide(ctx, id, by, Rejected)
}

// Undo cancels a hold that has not begun to run. Its errors are those of [Service.Approve].
func (s *Service) Undo(ctx context.Context, id string, by Approver) (HeldCall, error) {
	return s.decide(ctx, id, by, Cancelled)
}

func (s *Service) decide(ctx context.Context, id string, by Approver, verdict State) (HeldCall, error) {
	if by.ID == "" {
		return HeldCall{}, errors.New("a decision needs the name of who made it")
	}
	row, err := s.change(ctx, tidy(id), func(r *record, now time.Time) error {
		switch {
		case r.State == Pending && !now.Before(r.Expires):
			return &DecidedError{State: Expired}
		case r.State != Pending && (r.State != Approved || verdict == Approved):
			return &DecidedError{State: r.State, By: r.Decider()}
		case verdict == Approved:
			return r.vote(by, now)
		default:
			r.decided(by, now)
			r.end(verdict, "", now)
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		err = ErrNotFound
	}
	if err != nil {
		return HeldCall{}, err
	}
	return s.holdOf(&row)
}

// change makes one step, which the audit log hears of if it changes the state or adds an approval.
func (s *Service) change(ctx context.Context, id string, step func(*record, time.Time) error) (store.HoldRow, error) {
	row, err := s.store.ChangeHold(ctx, id, changeBy(step))
	if err == nil {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return row, err
}

func changeBy(step func(*record, time.Time) error) store.HoldChange {
	return func(row *store.HoldRow) (*store.NoteFields, error) {
		r, err := recordOf(row)
		if err != nil {
			return nil, err
		}
		before, approvals := r.State, len(r.Approvals)
		if err := step(r, time.Now().UTC()); err != nil {
			return nil, err
		}
		note, err := r.save()
		if r.State == before && len(r.Approvals) <= approvals || r.State == Running { // the call's own start event says so
			note = nil
		}
		return note, err
	}
}

func (s *Service) holdsOf(rows []store.HoldRow, err error) ([]HeldCall, error) {
	holds := make([]HeldCall, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		holds[i], err = s.holdOf(&rows[i])
	}
	if err != nil {
		return nil, err
	}
	return holds, nil
}

func (s *Service) holdOf(row *store.HoldRow) (HeldCall, error) {
	r, err := recordOf(row)
	if err != nil {
		return HeldCall{}, err
	}
	h := r.HeldCall
	if row.Arguments != "" {
		h.Arguments = json.RawMessage(row.Arguments)
	}
	if r.SealedReply != "" {
		err = s.unseal("reply", h.ID, r.SealedReply, &h.Reply)
	}
	if row.SealedResult != "" && err == nil {
		err = s.unseal("result", h.ID, row.SealedResult, &h.Outcome)
	}
	return h, err
}

// seal binds a value to its hold, so that it cannot be moved to an approved one.
func (s *Service) seal(what, id string, value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	return s.box.Seal(what+" "+id, text.String())
}

func (s *Service) unseal(what, id, sealed string, value any) error {
	var text string
	if !s.box.Open(what+" "+id, sealed, &text) {
		return fmt.Errorf("the %s of the hold %s is damaged", what, id)
	}
	return json.Unmarshal([]byte(text), value)
}
