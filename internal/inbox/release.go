package inbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	// An automatic reply waits this long for its source to be read once more.
	freshReadWait = 20 * time.Second
	freshReadPoll = 100 * time.Millisecond
)

// Release implements [approval.Owner]. For a reply it first checks that nothing
// has overtaken it, and has policy see the thread as it is now.
func (in *Inbox) Release(ctx context.Context, call dispatch.Request) dispatch.Outcome {
	id, isReply := strings.CutPrefix(call.Ref, replyRef)
	if !isReply || call.Reply == nil {
		return in.parts.Do(ctx, call)
	}
	c, err := in.prepareRelease(ctx, id, &call)
	if errors.Is(err, store.ErrSpent) || errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrNotFound) {
		err = Refusal("The reply has been withdrawn.")
	}
	if refusal, refused := errors.AsType[Refusal](err); refused {
		return dispatch.Outcome{Status: dispatch.Denied, Rules: []string{"withdrawn"}, Message: refusal.Error()}
	} else if err != nil {
		in.parts.Log.Error("a released reply is not sent, because a part failed", "reply_id", id, "error", err)
		return dispatch.Outcome{Status: dispatch.NotSent, Message: "Postern could not check it again. Postern's log has the cause."}
	}
	outcome := in.transmit(ctx, call)
	if _, err := in.record(context.WithoutCancel(ctx), c, id, outcome); err != nil {
		in.parts.Log.Error("a reply's outcome could not be stored yet", "reply_id", id, "error", err)
	}
	return outcome
}

// prepareRelease brings the call up to date, and marks its reply as being sent.
func (in *Inbox) prepareRelease(ctx context.Context, id string, call *dispatch.Request) (*conversation, error) {
	r, c, err := in.replyAndThread(ctx, id)
	if err != nil {
		return nil, err
	}
	now, wasRead := *call.Reply, true
	if unattended := call.Approval.By == ""; unattended {
		if c.entry.Disabled {
			return nil, Refusal("Its source has been disabled.")
		}
		wasRead = in.readSourceNow(ctx, c.Source)
		if r, c, err = in.replyAndThread(ctx, id); err != nil {
			return nil, err
		}
		if now.Thread, err = in.forPolicy(ctx, c); err != nil {
			return nil, err
		}
	}
	now.Source, now.Thread.Outdated = c.Source, c.outdates(&r) || !wasRead
	call.Reply, call.Caller = &now, callerOf(c.Source) // the source may have been renamed
	if c.entry.Reply != nil {
		call.Upstream = c.entry.Upstream
	}
	if err := errors.Join(in.cancelIfRevoked(ctx, &r), in.withdrawOvertaken(ctx, c)); err != nil {
		return nil, err
	}
	_, err = in.move(ctx, id, "", store.ReplySending, store.ReplyProgress{})
	return c, err
}

func (in *Inbox) replyAndThread(ctx context.Context, id string) (store.Reply, *conversation, error) {
	r, err := in.parts.Store.Reply(ctx, id)
	if err != nil {
		return r, nil, err
	}
	c, err := in.conversation(ctx, r.Source, r.Thread)
	return r, c, err
}

// outdates reports whether the thread has a message that neither a proposal's agent nor its approver has seen.
func (c *conversation) outdates(r *store.Reply) bool {
	return r.Content.Proposed && c.Latest > max(r.Content.Answers, r.Progress.Reviewed)
}

// readSourceNow has whichever server runs a source read it, and reports whether that was done.
// The next poll may be minutes away, and a notice may have been lost.
func (in *Inbox) readSourceNow(ctx context.Context, source string) bool {
	ctx, cancel := context.WithTimeout(ctx, freshReadWait)
	defer cancel()
	ticket, err := in.parts.Store.DemandRead(ctx, source)
	for done := int64(0); err == nil && done < ticket; {
		pause(ctx, freshReadPoll)
		_, done, err = in.parts.Store.DemandedReads(ctx, source)
	}
	return err == nil
}
