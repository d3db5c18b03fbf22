package inbox

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
)

// holdEnded hears of each end at least once.
func (in *Inbox) holdEnded(ctx context.Context, h approval.HeldCall) (err error) {
	if h.State == approval.Replaced {
		return nil // its successor has the same Ref
	}
	if id, isReply := strings.CutPrefix(h.Ref, replyRef); isReply && h.Reply != nil {
		err = in.heldReplyEnded(ctx, id, &h)
	} else {
		err = in.heldDeliveryEnded(ctx, &h)
	}
	if errors.Is(err, ErrNotFound) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrSpent) {
		return nil // forgotten, or settled already
	}
	return err
}

func (in *Inbox) heldReplyEnded(ctx context.Context, id string, h *approval.HeldCall) (err error) {
	switch h.State {
	case approval.Rejected:
		err = in.decline(ctx, id, h, "discarded")
	case approval.Cancelled:
		err = in.decline(ctx, id, h, "undid")
	case approval.Expired:
		_, err = in.move(ctx, id, "", store.ReplyExpired, store.ReplyProgress{Note: "Nobody decided on it in time."})
	default:
		r, c, err := in.replyAndThread(ctx, id)
		if err == nil {
			r, err = in.record(ctx, c, id, outcomeOf(h))
		}
		if err == nil && (r.State == store.ReplyFailed || r.State == store.ReplyUnconfirmed) {
			in.announceUnsent(ctx, &r)
		}
		return err
	}
	return err
}

// outcomeOf is for a hold that was released.
func outcomeOf(h *approval.HeldCall) dispatch.Outcome {
	if h.Outcome != nil {
		return *h.Outcome
	}
	return dispatch.Outcome{Status: dispatch.Unknown, CallID: h.CallID, Message: cmp.Or(h.Reason, "Its answer is no longer kept.")}
}

// holdOf returns a reply's latest hold, or nil.
func (in *Inbox) holdOf(ctx context.Context, replyID string) (*approval.HeldCall, error) {
	holds, err := in.parts.Approvals.ByRef(ctx, replyRef+replyID, 1)
	if len(holds) == 0 {
		return nil, err
	}
	return &holds[0], nil
}

const errTooLate = Refusal("Too late: that reply no longer waits. The thread shows what became of it.")

// Decide takes a person's verdict on a reply's hold, which is [approval.Approved], [approval.Rejected] or [approval.Cancelled].
// They have seen the thread's messages up to the Seq reviewed. It returns the reply as it then is, having waited up to patience for it to be sent.
func (in *Inbox) Decide(ctx context.Context, holdID string, verdict approval.State, by approval.Approver, reviewed int64, patience time.Duration) (store.Reply, error) {
	h, err := in.parts.Approvals.Get(ctx, holdID)
	id, isReply := strings.CutPrefix(h.Ref, replyRef)
	if errors.Is(err, approval.ErrNotFound) || err == nil && (!isReply || h.State.Ended()) {
		return store.Reply{}, errTooLate
	} else if err != nil {
		return store.Reply{}, err
	}
	switch verdict {
	case approval.Approved:
		if err = h.CheckApprover(by); err != nil {
			break
		}
		if _, err = in.parts.Store.ChangeReply(ctx, id, func(r *store.Reply) error {
			r.Progress.Reviewed = max(r.Progress.Reviewed, reviewed)
			return nil
		}); err == nil {
			_, err = in.parts.Approvals.Approve(ctx, h.ID, by)
		}
	case approval.Cancelled:
		_, err = in.parts.Approvals.Undo(ctx, h.ID, by)
	default:
		_, err = in.parts.Approvals.Reject(ctx, h.ID, by)
	}
	if _, late := errors.AsType[*approval.DecidedError](err); late || errors.Is(err, store.ErrSpent) {
		err = errTooLate
	}
	if why, ineligible := errors.AsType[approval.IneligibleError](err); ineligible {
		err = Refusal("Nothing was sent: " + why + ".")
	}
	if err == nil {
		h, err = in.parts.Approvals.Watch(ctx, h.ID, patience)
	}
	if err != nil {
		return store.Reply{}, err
	}
	switch h.State {
	case approval.Replaced:
		return store.Reply{}, Refusal("Nothing was sent: there is a new reason to ask you, which the thread shows.")
	case approval.Rejected, approval.Cancelled:
		err = in.holdEnded(ctx, h) // so that the next page shows it
	case approval.Refused, approval.Failed:
		return store.Reply{}, Refusal("Nothing was sent. " + h.Reason)
	}
	if err != nil {
		return store.Reply{}, err
	}
	return in.parts.Store.Reply(ctx, id)
}
