package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/store"
)

// decline ends a reply that a person has undone or rejected. For a proposal it first marks the
// thread's latest message, so that the mark lasts until the next one, whatever replies are dropped.
func (in *Inbox) decline(ctx context.Context, id string, h *approval.HeldCall, did string) error {
	r, err := in.parts.Store.Reply(ctx, id)
	if err != nil || !r.Open() { // the inbox itself undoes the hold of a reply that it has withdrawn
		return err
	}
	thread, err := in.parts.Store.Thread(ctx, r.Source, r.Thread)
	if err == nil && r.Content.Proposed {
		_, err = in.parts.Store.ChangeMessage(ctx, r.Source, thread.Latest, func(m *store.Message) error {
			m.Delivery.Declined = m.Delivery.Declined || !m.Received.After(h.Decided)
			return nil
		})
	}
	if err == nil || errors.Is(err, store.ErrNotFound) {
		_, err = in.move(ctx, id, "", store.ReplyCancelled, store.ReplyProgress{Note: h.Decider() + " " + did + " it."})
	}
	return err
}

// declined reports whether a person has undone or rejected a proposal since the thread's latest message.
// It first catches up with verdicts given elsewhere, as by a command, of which the inbox hears a moment later.
func (in *Inbox) declined(ctx context.Context, c *conversation) (bool, error) {
	waiting, err := in.parts.Store.Replies(ctx, c.Source, c.Key, time.Now().Add(time.Hour), 0)
	if err != nil {
		return false, err
	}
	for _, r := range waiting {
		h, err := in.holdOf(ctx, r.ID)
		if h != nil && (h.State == approval.Rejected || h.State == approval.Cancelled) {
			err = in.holdEnded(ctx, *h)
		}
		if err != nil {
			return false, err
		}
	}
	latest, err := in.parts.Store.Message(ctx, c.Source, c.Latest)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return latest.Delivery.Declined, err
}
