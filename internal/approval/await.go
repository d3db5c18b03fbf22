package approval

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
)

// snapshot is what this process last saw of the holds. It never changes.
type snapshot struct {
	version  string
	callers  map[string]bool
	outdated chan struct{} // closed once there is a newer one
}

// refresh wakes the waiting clients if any process has changed a hold.
func (s *Service) refresh(ctx context.Context) error {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	old := s.snapshot.Load()
	version, err := s.store.HoldsVersion(ctx)
	if err != nil || version == old.version {
		return err
	}
	callers, err := s.store.HoldCallers(ctx)
	if err != nil {
		return err
	}
	next := &snapshot{version: version, callers: make(map[string]bool, len(callers)), outdated: make(chan struct{})}
	for _, caller := range callers {
		next.callers[caller] = true
	}
	s.snapshot.Store(next)
	close(old.outdated)
	return nil
}

// Await returns what has become of a hold, once it has ended, approvals.wait has passed or ctx has ended.
func (s *Service) Await(ctx context.Context, id string) (dispatch.Outcome, error) {
	waiting, cancel := context.WithTimeout(ctx, s.settings.Load().Wait)
	defer cancel()
	work := context.WithoutCancel(ctx)
	for {
		changed := s.snapshot.Load().outdated
		state, err := s.store.HoldState(work, id)
		if err != nil {
			return dispatch.Outcome{}, err
		}
		if !State(state).Ended() && waiting.Err() == nil {
			select {
			case <-changed:
			case <-waiting.Done():
			}
			continue
		}
		h, err := s.Get(work, id)
		if err != nil {
			return dispatch.Outcome{}, err
		}
		if h.State == Replaced {
			id = h.Next
			continue
		}
		if toldOnce(&h) && ctx.Err() == nil {
			_, err = s.change(work, id, func(r *record, _ time.Time) error {
				r.row.Key = ""
				return nil
			})
		}
		return outcomeOf(&h), err
	}
}

// toldOnce reports an end that is no answer, so that the next repeat starts afresh.
func toldOnce(h *HeldCall) bool {
	return h.State == Refused || h.State == Failed || h.Answer == AnswerQuestion
}

func outcomeOf(h *HeldCall) dispatch.Outcome {
	o := dispatch.Outcome{Status: dispatch.Denied, CallID: h.CallID, ApprovalID: h.ID, Rules: h.ruleNames()}
	switch h.State {
	case Pending:
		o.Status, o.Message = dispatch.Held, pendingText(h)
	case Approved, Running:
		o.Status, o.Message = dispatch.Held, "The call has been released, and has not finished yet. "+repeatToCollect
	case Rejected, Cancelled:
		o.Message = fmt.Sprintf("A person has %s this call (approval %s). It has not run. Do not repeat it.", h.State, h.ID)
	case Expired:
		o.Message = "Nobody approved this call within 24 hours, so it has not run."
	case Refused, Failed:
		o.Message = "The call was released, but has not run. " + h.Reason
		if o.Rules = h.RefusedBy; h.State == Failed {
			o.Status, o.Message = dispatch.NotSent, o.Message+" Making it again asks for a new approval."
		}
	default:
		if h.Outcome != nil && h.State == Done {
			return *h.Outcome
		}
		o.Status, o.Rules = dispatch.Unknown, h.RefusedBy
		o.Message = strings.TrimSpace(fmt.Sprintf("The outcome of this call (approval %s) is unknown, and it was not run again. %s", h.ID, h.Reason))
	}
	return o
}

const repeatToCollect = "To collect the result, make the same call again with exactly the same arguments; it runs only once."

func pendingText(h *HeldCall) string {
	var text strings.Builder
	for _, rule := range h.Rules {
		text.WriteString(rule.Message + "\n")
	}
	switch {
	case h.ReleaseAt.IsZero() && h.HasTerms():
		fmt.Fprintf(&text, "The call has not run: it is pending until others have approved it (approval %s). ", h.ID)
	case h.ReleaseAt.IsZero():
		fmt.Fprintf(&text, "The call has not run: it is pending until a person approves it (approval %s). ", h.ID)
	default:
		fmt.Fprintf(&text, "The call has not run: it is pending, and runs in %s unless a person stops it (approval %s). ",
			max(time.Until(h.ReleaseAt), time.Second).Round(time.Second), h.ID)
	}
	return text.String() + repeatToCollect
}

// Follow tells of each ended hold that has a Ref, until ctx ends. It tells at
// least once, also of what ended while no server ran, and again after an error.
func (s *Service) Follow(ctx context.Context, ended func(context.Context, HeldCall) error) {
	for ctx.Err() == nil {
		changed := s.snapshot.Load().outdated
		ids, err := s.store.UnreportedHolds(ctx)
		for _, id := range ids {
			err = errors.Join(err, s.report(ctx, id, ended))
		}
		var retry <-chan time.Time
		if err != nil && ctx.Err() == nil {
			s.parts.Log.Error("passing on the end of a hold failed; it is tried again", "error", err)
			changed, retry = nil, time.After(5*time.Second)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (s *Service) report(ctx context.Context, id string, ended func(context.Context, HeldCall) error) error {
	h, err := s.Get(ctx, id)
	if err == nil {
		err = ended(ctx, h)
	}
	if err == nil {
		_, err = s.change(ctx, id, func(r *record, _ time.Time) error {
			r.row.Unreported = false
			return nil
		})
	}
	return err
}
