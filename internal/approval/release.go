package approval

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	pollEvery = 250 * time.Millisecond
	// A running hold whose server has not renewed its lease is taken for lost.
	leaseLasts     = 10 * time.Second
	renewEvery     = 2 * time.Second
	maxRunning     = 64     // on one server; the others wait their turn
	maxRunningEach = 16     // of one caller's
	maxRecords     = 10_000 // of holds that ended over resultLasts ago
)

var (
	errMovedOn = errors.New("another server or person has changed the hold")
	errForget  = errors.New("the hold is too old to keep")
)

// Parts is what a server releases holds with.
type Parts struct {
	Do       func(context.Context, dispatch.Request) dispatch.Outcome
	Owner    Owner
	Callers  Callers
	Announce func(notify.Announcement) // must not block
	Log      *slog.Logger
}

// Owner is the part of Postern that makes calls with a Ref, which is the inbox. It never sees a client's hold.
type Owner interface {
	// Describe may reword the announcement of one of its holds.
	Describe(context.Context, HeldCall, *notify.Announcement)
	// Release makes one of its calls in place of [Parts.Do].
	Release(context.Context, dispatch.Request) dispatch.Outcome
}

// Callers says whether whoever made a call could still make it.
type Callers interface {
	// Credentials names what a caller's sign-in rests on now.
	Credentials(ctx context.Context, caller policy.Caller) ([]string, error)
	// StillValid reports whether all of that is still valid.
	StillValid(ctx context.Context, caller policy.Caller, basis []string, address string) (bool, error)
}

// Settings is what a reload can change.
type Settings struct {
	Wait      time.Duration
	PublicURL string
}

// Configure replaces the settings.
func (s *Service) Configure(settings Settings) { s.settings.Store(&settings) }

// Start comes before the first call is parked. Stop cuts short the calls that still run.
func (s *Service) Start(parts Parts) (stop func() error) {
	s.parts = parts
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	work.Go(func() {
		failures, trims := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{Interval: time.Minute}
		tick := time.NewTicker(pollEvery)
		defer tick.Stop()
		for ctx.Err() == nil {
			err := errors.Join(s.advanceDue(ctx, &work), s.refresh(ctx))
			trims.Do(func() { err = errors.Join(err, s.store.TrimHolds(ctx, time.Now().Add(-resultLasts), maxRecords)) })
			if err != nil && ctx.Err() == nil {
				failures.Do(func() { parts.Log.Error("keeping up the holds failed", "error", err) })
			}
			select {
			case <-tick.C:
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	})
	return func() error {
		cancel()
		work.Wait()
		return nil
	}
}

// Drain leaves approved holds to the next server.
func (s *Service) Drain() { s.draining.Store(true) }

// Running is how many released calls this server has under way.
func (s *Service) Running() int64 { return s.running.Load() }

func (s *Service) hasRoom() bool { return !s.draining.Load() && s.running.Load() < maxRunning }

func (s *Service) hasRoomFor(caller string) bool {
	own := 0
	for _, whose := range s.runningHere.Range {
		if whose == caller {
			own++
		}
	}
	return s.hasRoom() && own < maxRunningEach
}

func (s *Service) advanceDue(ctx context.Context, work *sync.WaitGroup) error {
	var except State
	if !s.hasRoom() {
		except = Approved
	}
	due, failed := s.store.DueHolds(ctx, time.Now(), string(except))
	for _, found := range due {
		if _, runsHere := s.runningHere.Load(found.ID); runsHere || State(found.State) == Approved && !s.hasRoomFor(found.Caller) {
			continue
		}
		row, err := s.change(ctx, found.ID, func(r *record, now time.Time) error {
			if r.State != State(found.State) || now.Before(r.row.Due) {
				return errMovedOn
			}
			return r.advance(now)
		})
		switch {
		case errors.Is(err, errForget):
			failed = errors.Join(failed, s.store.DeleteHold(ctx, found.ID))
		case err == nil && State(row.State) == Pending:
			h, err := s.holdOf(&row)
			if failed = errors.Join(failed, err); err == nil {
				s.announce(ctx, h)
			}
		case err == nil && State(row.State) == Running:
			s.running.Add(1)
			s.runningHere.Store(row.ID, row.Caller)
			work.Go(func() {
				defer s.running.Add(-1)
				defer s.runningHere.Delete(row.ID)
				s.run(ctx, &row)
			})
		case !errors.Is(err, errMovedOn) && !errors.Is(err, store.ErrSpent) && !errors.Is(err, store.ErrNotFound):
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

// advance makes the step that has come due.
func (r *record) advance(now time.Time) error {
	switch {
	case r.State == Running:
		r.end(Unknown, "The server stopped while it ran. The call may have run, so check before you ask for it again.", now)
	// One approved at the last moment still runs.
	case !r.State.Ended() && !now.Before(r.Expires) && (r.State == Pending || now.Sub(r.Decided) > resultLasts):
		r.end(Expired, "", now)
	case r.State == Pending && r.Unannounced && now.Before(r.deadline().Add(-time.Millisecond)):
		r.schedule(now)
	case r.State == Pending && r.ReleaseAt.IsZero():
		return errMovedOn // Due is rounded down, so it has a moment left
	case r.State == Pending:
		r.approve(Approver{}, now)
	case r.State == Approved:
		r.State, r.row.Due = Running, now.Add(leaseLasts)
	case now.Sub(r.Ended) >= recordLasts-time.Second:
		return errForget
	default:
		r.row.Key, r.row.Due = "", r.Ended.Add(recordLasts)
		if !r.row.Unreported {
			r.row.SealedResult = ""
		}
		if len(r.row.Arguments) > maxRecordedArguments {
			r.row.Arguments = ""
		}
	}
	return nil
}

// run makes the call of a hold that this server has claimed, and stores its end.
func (s *Service) run(ctx context.Context, row *store.HoldRow) {
	work, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	go s.renew(work, row.ID)
	outcome := s.release(ctx, row)
	if outcome.Status == dispatch.Held {
		return // Park has replaced it
	}
	outcome.ApprovalID = row.ID
	for attempt := 1; ; attempt++ {
		err := s.finish(work, row.ID, outcome)
		if err == nil {
			return
		}
		if errors.Is(err, errMovedOn) || ctx.Err() != nil || attempt == 30 {
			s.parts.Log.Error("the outcome of a released call could not be stored, so its hold says unknown",
				"approval_id", row.ID, "status", outcome.Status, "error", err)
			return
		}
		time.Sleep(time.Second)
	}
}

func (s *Service) renew(ctx context.Context, id string) {
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_ = s.store.RenewHold(ctx, id, string(Running), time.Now().Add(leaseLasts)) // a lease that lapses leaves "unknown"
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) release(ctx context.Context, row *store.HoldRow) dispatch.Outcome {
	call, refusal, err := s.admit(ctx, row)
	if err != nil {
		s.parts.Log.Error("a released call is refused because a part failed", "approval_id", row.ID, "error", err)
		return dispatch.Outcome{Status: dispatch.NotSent, Message: "Postern could not check its caller. Postern's log has the cause."}
	}
	if refusal != nil {
		return *refusal
	}
	if call.Ref != "" {
		return s.parts.Owner.Release(ctx, call)
	}
	return s.parts.Do(ctx, call)
}

// admit repeats the checks of sign-in, for a caller who may have left long ago.
func (s *Service) admit(ctx context.Context, row *store.HoldRow) (_ dispatch.Request, refusal *dispatch.Outcome, err error) {
	r, err := recordOf(row)
	if err != nil {
		return dispatch.Request{}, nil, err
	}
	var held sealedCall
	if err := s.unseal("call", row.ID, row.SealedCall, &held); err != nil {
		return dispatch.Request{}, nil, err
	}
	call := held.Call
	call.Approval.ID, call.Approval.By = r.ID, r.approvedBy()
	if off, err := s.store.Off(ctx); off || err != nil {
		return call, &dispatch.Outcome{Status: dispatch.Denied, Rules: []string{"off"}, Message: "Postern was switched off."}, err
	}
	if valid, err := s.parts.Callers.StillValid(ctx, call.Caller, held.Basis, r.Address); !valid || err != nil {
		return call, &dispatch.Outcome{Status: dispatch.Denied, Rules: []string{"revoked"}, Message: "The credential that it was made with has been revoked, changed or has lapsed."}, err
	}
	return call, nil, nil
}

var endings = map[dispatch.Status]State{dispatch.Answered: Done, dispatch.Denied: Refused, dispatch.NotSent: Failed, dispatch.Unknown: Unknown}

func (s *Service) finish(ctx context.Context, id string, outcome dispatch.Outcome) error {
	sealed, err := s.seal("result", id, outcome)
	if err != nil {
		return err
	}
	_, err = s.change(ctx, id, func(r *record, now time.Time) error {
		if r.State != Running {
			return errMovedOn
		}
		answer, reason := answerOf(outcome)
		r.end(endings[outcome.Status], reason, now)
		r.Answer, r.RefusedBy, r.row.SealedResult = answer, outcome.Rules, sealed
		return nil
	})
	return err
}
