package inbox

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
)

// Release implements [approval.Owner]. For a reply it first checks
// that nothing has overtaken it, and has policy see the thread as it is now.
func (in *Inbox) Release(ctx context.Context, call dispatch.Request) dispatch.Outcome {
	id, isReply := strings.CutPrefix(call.Ref, replyRef)
	if !isReply || call.Reply == nil {
		return in.parts.Do(ctx, call)
	}
	unattended := call.Approval.By == ""
	c, err := in.conversation(ctx, call.Reply.Source, call.Reply.Thread.Key)
	if err == nil && unattended && c.entry.Disabled {
		err = Refusal("Its source has been disabled.")
	}
	if err == nil && unattended {
		now := *call.Reply
		now.Thread, err = in.forPolicy(ctx, c)
		call.Reply = &now
	}
	if err == nil {
		err = in.withdrawOutdated(ctx, c)
	}
	if err == nil {
		_, err = in.move(ctx, id, "", store.ReplySending, store.ReplyProgress{})
	}
	if errors.Is(err, store.ErrSpent) || errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrNotFound) {
		err = Refusal("The reply has been withdrawn.")
	}
	if refusal, refused := errors.AsType[Refusal](err); refused {
		return dispatch.Outcome{Status: dispatch.Denied, Rules: []string{"withdrawn"}, Message: refusal.Error()}
	} else if err != nil {
		in.parts.Log.Error("a released reply is not sent, because the store failed", "reply_id", id, "error", err)
		return dispatch.Outcome{Status: dispatch.NotSent, Message: "Postern's database failed. Postern's log has the cause."}
	}
	outcome := in.transmit(ctx, call)
	if _, err := in.record(context.WithoutCancel(ctx), c, id, outcome); err != nil {
		in.parts.Log.Error("a reply's outcome could not be stored yet", "reply_id", id, "error", err)
	}
	return outcome
}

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
		var c *conversation
		if c, err = in.conversation(ctx, h.Reply.Source, h.Reply.Thread.Key); err == nil {
			_, err = in.record(ctx, c, id, outcomeOf(h))
		}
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

func (in *Inbox) undoHold(ctx context.Context, replyID, by string) error {
	h, err := in.holdOf(ctx, replyID)
	if h == nil {
		return err
	}
	_, err = in.parts.Approvals.Undo(ctx, h.ID, by)
	if _, tooLate := errors.AsType[*approval.DecidedError](err); tooLate {
		return nil // Release refuses it
	}
	return err
}

// Decide takes a person's verdict on a reply's hold, which is [approval.Approved], [approval.Rejected] or [approval.Cancelled].
func (in *Inbox) Decide(ctx context.Context, holdID string, verdict approval.State, by string) error {
	decide := in.parts.Approvals.Reject
	switch verdict {
	case approval.Approved:
		decide = in.parts.Approvals.Approve
	case approval.Cancelled:
		decide = in.parts.Approvals.Undo
	}
	h, err := decide(ctx, holdID, by)
	if _, tooLate := errors.AsType[*approval.DecidedError](err); tooLate || errors.Is(err, approval.ErrNotFound) {
		return Refusal("Too late: that reply no longer waits. The thread shows what became of it.")
	}
	if err != nil || !h.State.Ended() {
		return err
	}
	return in.holdEnded(ctx, h) // so that the next page shows it
}
