package approval

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

type anyCaller struct{}

func (anyCaller) Credentials(context.Context, policy.Caller) ([]string, error) { return nil, nil }

func (anyCaller) StillValid(context.Context, policy.Caller, []string, string) (bool, error) {
	return true, nil
}

// world is one store, whose servers take runFor to make a call.
type world struct {
	*testing.T
	store  *store.Store
	runFor time.Duration
	runs   atomic.Int64
	owned  atomic.Int64 // of the runs, those through the owner

	announced   atomic.Int64
	webhookDown atomic.Bool
}

func (w *world) announce(a notify.Announcement) {
	if !w.webhookDown.Load() {
		w.announced.Add(1)
		a.Sent()
	}
}

func (w *world) do(context.Context, dispatch.Request) dispatch.Outcome {
	w.runs.Add(1)
	time.Sleep(w.runFor)
	return dispatch.Outcome{Status: dispatch.Answered, Result: []byte(`{"n":1}`)}
}

func (w *world) Describe(context.Context, HeldCall, *notify.Announcement) {}

func (w *world) Release(ctx context.Context, call dispatch.Request) dispatch.Outcome {
	w.owned.Add(1)
	return w.do(ctx, call)
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		state, err := store.Open(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { state.Close() })
		test(&world{T: t, store: state})
	})
}

func (w *world) serve() (s *Service, stop func()) {
	s, err := Open(w.Context(), w.store)
	if err != nil {
		w.Fatal(err)
	}
	end := s.Start(Parts{Do: w.do, Owner: w, Callers: anyCaller{}, Announce: w.announce, Log: slog.New(slog.DiscardHandler)})
	stop = func() { _ = end() }
	w.Cleanup(stop)
	return s, stop
}

// after lets time pass with no server, which would poll all the way, and then starts one.
func (w *world) after(stop func(), pause time.Duration) (*Service, func()) {
	stop()
	time.Sleep(pause)
	s, stop := w.serve()
	time.Sleep(time.Second)
	return s, stop
}

func (w *world) park(s *Service, key, ref string, rules ...policy.Hold) string {
	w.Helper()
	id, _, err := s.Park(w.Context(), &dispatch.HeldRequest{
		Key: key, MaxPending: 20, Attended: ref == "", Action: policy.Action{Arguments: []byte(`{}`)},
		Call: dispatch.Request{Caller: policy.Caller{ID: "me"}, Ref: ref, Reply: &policy.Reply{Text: key}, Approval: &dispatch.Approval{Rules: rules}},
	})
	if err != nil {
		w.Fatal(err)
	}
	return id
}

func (w *world) want(s *Service, id string, state State) HeldCall {
	w.Helper()
	h, err := s.Get(w.Context(), id)
	if err != nil || h.State != state {
		w.Fatalf("the hold is %q (%v), want %s", h.State, err, state)
	}
	return h
}

var shortly = policy.Hold{Rule: "pause", ReleaseAfter: 5 * time.Second}

func TestAHoldExpiresAfterADay(t *testing.T) {
	inWorld(t, func(w *world) {
		s, stop := w.serve()
		id := w.park(s, "k", "", policy.Hold{Rule: "ask"})
		timed := w.park(s, "t", "", policy.Hold{Rule: "ask", ReleaseAfter: 24*time.Hour - 10*time.Second})
		s, stop = w.after(stop, 24*time.Hour-time.Minute)
		w.want(s, id, Pending)
		stop()
		time.Sleep(time.Minute)
		if _, err := s.Approve(w.Context(), id, Approver{ID: "late"}); err == nil {
			w.Error("an expired hold was approved while no server ran")
		}
		s, _ = w.after(stop, 0)
		w.want(s, id, Expired)
		w.want(s, timed, Expired)
		if w.park(s, "k", "", policy.Hold{Rule: "ask"}) == id || w.runs.Load() > 0 {
			w.Error("the expired hold was joined, or one ran")
		}
	})
}

func TestAResultIsKeptForHalfAnHourAndItsRecordForAWeek(t *testing.T) {
	inWorld(t, func(w *world) {
		s, stop := w.serve()
		id := w.park(s, "k", "", shortly)
		time.Sleep(6 * time.Second)
		s, stop = w.after(stop, 29*time.Minute)
		if found, _, _ := s.Find(w.Context(), "k"); found != id || !s.Keeps("me") || w.want(s, id, Done).Outcome == nil {
			w.Error("the result went early")
		}
		s, stop = w.after(stop, time.Minute)
		if found, _, _ := s.Find(w.Context(), "k"); found != "" || s.Keeps("me") || w.want(s, id, Done).Outcome != nil {
			w.Error("the result is still kept")
		}
		s, _ = w.after(stop, recordLasts)
		if _, err := s.Get(w.Context(), id); !errors.Is(err, ErrNotFound) {
			w.Errorf("after a week: %v", err)
		}
	})
}

func TestServersShareARunByItsLease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.runFor = 3 * leaseLasts
		first, _ := w.serve()
		w.serve()
		id := w.park(first, "k", "", shortly)
		time.Sleep(6 * time.Second)
		late, _ := w.serve()
		time.Sleep(2 * leaseLasts)
		w.want(late, id, Running)
		if _, err := late.Undo(w.Context(), id, Approver{ID: "someone"}); err == nil {
			w.Error("a running call was undone")
		}
		late.Configure(Settings{Wait: time.Minute})
		if outcome, err := late.Await(w.Context(), id); err != nil || string(outcome.Result) != `{"n":1}` || w.runs.Load() != 1 {
			w.Errorf("%d runs gave %+v, %v", w.runs.Load(), outcome, err)
		}
	})
}

func TestACallWhoseServerDiesIsUnknownAndNotRunAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		s, stop := w.serve()
		id := w.park(s, "k", "", shortly)
		stop()
		if _, err := s.change(w.Context(), id, func(r *record, now time.Time) error {
			r.approve(Approver{ID: "someone"}, now)
			return r.advance(now) // it takes the call, and never renews its lease
		}); err != nil {
			w.Fatal(err)
		}
		s, _ = w.after(stop, leaseLasts)
		outcome, err := s.Await(w.Context(), id)
		if _, late := s.Approve(w.Context(), id, Approver{ID: "someone"}); err != nil || late == nil || outcome.Status != dispatch.Unknown || w.runs.Load() > 0 {
			w.Errorf("%d runs gave %+v, %v", w.runs.Load(), outcome, err)
		}
	})
}

func TestTimeReleasesAHoldOnlyOnceEveryRuleAgrees(t *testing.T) {
	inWorld(t, func(w *world) {
		s, _ := w.serve()
		longer := w.park(s, "longer", "", shortly, policy.Hold{Rule: "long", ReleaseAfter: time.Minute})
		asks := w.park(s, "asks", "", shortly, policy.Hold{Rule: "ask"})
		time.Sleep(59 * time.Second)
		w.want(s, longer, Pending)
		time.Sleep(2 * time.Second)
		if w.want(s, asks, Pending); w.want(s, longer, Done).DecidedBy != "" || w.runs.Load() != 1 {
			w.Errorf("there were %d runs, or a person is named", w.runs.Load())
		}
	})
}

func TestAHoldIsAnnouncedUntilTheWebhookHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.webhookDown.Store(true)
		s, stop := w.serve()
		asks, timed := w.park(s, "k", "", policy.Hold{Rule: "ask"}), w.park(s, "t", "", policy.Hold{Rule: "pause", ReleaseAfter: time.Hour})
		w.park(s, "d", "", policy.Hold{Rule: "quiet", Draft: true})
		_, stop = w.after(stop, announceAgainAfter)
		w.webhookDown.Store(false)
		_, stop = w.after(stop, 2*announceAgainAfter)
		s, stop = w.after(stop, 40*time.Minute)
		if w.want(s, timed, Pending); w.announced.Load() != 2 {
			w.Errorf("there were %d announcements of two holds and a draft", w.announced.Load())
		}
		s, _ = w.after(stop, 5*time.Minute)
		w.want(s, timed, Done)
		w.want(s, asks, Pending)
	})
}

func TestFollowTellsOfEndsAcrossARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		s, stop := w.serve()
		undone, sent := w.park(s, "undone", "thread", shortly), w.park(s, "sent", "thread", shortly)
		w.park(s, "a client's", "", shortly)
		if _, err := s.Undo(w.Context(), undone, Approver{ID: "someone"}); err != nil {
			w.Fatal(err)
		}
		time.Sleep(6 * time.Second)
		s, _ = w.after(stop, time.Hour)

		told, failed := make(chan string, 10), false
		go s.Follow(w.Context(), func(_ context.Context, h HeldCall) error {
			if !failed {
				failed = true
				return errors.New("not now")
			}
			if (h.ID == sent) != (h.Outcome != nil) {
				w.Errorf("the outcome of %s is %v", h.Reply.Text, h.Outcome)
			}
			told <- h.Reply.Text + " " + string(h.State)
			return nil
		})
		time.Sleep(20 * time.Second)
		if len(told) != 2 || !slices.Equal([]string{<-told, <-told}, []string{"sent done", "undone cancelled"}) {
			w.Error("each end was not told once")
		}
		if holds, err := s.ByRef(w.Context(), "thread", 10); err != nil || len(holds) != 2 || w.runs.Load() != 2 || w.owned.Load() != 1 {
			w.Errorf("%d runs, and by reference: %v, %v", w.runs.Load(), holds, err)
		}
		if err := w.store.TrimHolds(w.Context(), time.Now(), 2); err != nil {
			w.Fatal(err)
		}
		if left, _ := s.Recent(w.Context(), 10); len(left) != 2 {
			w.Errorf("trimming to two left %d", len(left))
		}
	})
}
