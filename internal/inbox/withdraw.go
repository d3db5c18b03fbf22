package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const agentPurpose = "agent of a reply"

// agent is who made a proposal. The reply's own caller is its source, whom nobody can revoke.
type agent struct {
	Caller      policy.Caller
	Address     string
	Credentials []string
}

func (in *Inbox) sealAgent(ctx context.Context, a agent) (_ string, err error) {
	if a.Credentials, err = in.parts.Callers.Credentials(ctx, a.Caller); err != nil {
		return "", err
	}
	return in.box.Seal(agentPurpose, a)
}

// cancelIfRevoked cancels a waiting proposal whose agent could no longer make it.
func (in *Inbox) cancelIfRevoked(ctx context.Context, r *store.Reply) error {
	var a agent
	if r.Content.SealedAgent == "" {
		return nil
	} else if !in.box.Open(agentPurpose, r.Content.SealedAgent, &a) {
		return fmt.Errorf("the agent of the reply %s is damaged", r.ID)
	}
	if valid, err := in.parts.Callers.StillValid(ctx, a.Caller, a.Credentials, a.Address); valid || err != nil {
		return err
	}
	return in.cancel(ctx, r.ID, store.ReplyCancelled, "The credential of the agent that proposed it has been revoked, changed or has lapsed.", callerOf(r.Source).ID)
}

// withdrawOvertaken ends each waiting proposal that a later reply has overtaken.
func (in *Inbox) withdrawOvertaken(ctx context.Context, c *conversation) error {
	replies, err := in.parts.Store.Replies(ctx, c.Source, c.Key, time.Now().Add(time.Hour), lookBack)
	if err != nil {
		return err
	}
	var later *store.Reply
	for _, r := range replies {
		switch {
		case later != nil && r.State == store.ReplyWaiting && r.Content.Proposed:
			err = errors.Join(err, in.withdraw(ctx, &r, later))
		case later == nil && (!r.Content.Proposed || r.State == store.ReplyWaiting || r.State == store.ReplySent):
			later = &r
		}
	}
	return err
}

// withdraw spares a proposal that a person has approved, unless the same text would then go twice.
func (in *Inbox) withdraw(ctx context.Context, r, later *store.Reply) error {
	if h, err := in.holdOf(ctx, r.ID); err != nil || h != nil && h.DecidedBy != "" && (later.Content.Proposed || r.Digest != later.Digest) {
		return err
	}
	if later.Content.Proposed {
		return in.cancel(ctx, r.ID, store.ReplyReplaced, "A later proposal took its place.", later.Content.By)
	}
	return in.cancel(ctx, r.ID, store.ReplyCancelled, later.Content.Author()+" replied instead.", later.Content.By)
}

// cancel ends a reply that waits, and its hold. If that has been released already, [Inbox.Release] refuses it.
func (in *Inbox) cancel(ctx context.Context, id, state, note, by string) error {
	_, err := in.move(ctx, id, store.ReplyWaiting, state, store.ReplyProgress{Note: note})
	if err == nil {
		_, err = in.undoHold(ctx, replyRef+id, by)
	}
	if errors.Is(err, store.ErrSpent) {
		return nil
	}
	return err
}

// keepUpReplies settles those that a crash left half sent, and cancels the proposals of revoked agents.
func (in *Inbox) keepUpReplies(ctx context.Context, source string) error {
	sending, errSending := in.parts.Store.RepliesIn(ctx, source, store.ReplySending)
	waiting, err := in.parts.Store.RepliesIn(ctx, source, store.ReplyWaiting)
	for _, r := range sending {
		if abandoned(&r) {
			settled, failed := in.move(ctx, r.ID, store.ReplySending, store.ReplyUnconfirmed, store.ReplyProgress{Note: "The server stopped while it was being sent."})
			if err = errors.Join(err, failed); failed == nil {
				in.announceUnsent(ctx, &settled)
			}
		}
	}
	for _, r := range waiting {
		err = errors.Join(err, in.cancelIfRevoked(ctx, &r))
	}
	return errors.Join(errSending, err)
}

// abandoned reports whether the server that was sending a reply must have stopped.
func abandoned(r *store.Reply) bool { return time.Since(r.Progress.Since) > abandonedAfter }
