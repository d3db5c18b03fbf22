package inbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
)

// removedLasts is the least time for which a removed source can come back without taking old messages for new.
const removedLasts = 30 * 24 * time.Hour

func identityOf(entry *config.Source) store.SourceIdentity {
	id := store.SourceIdentity{Upstream: entry.Upstream, App: entry.AppDigest, Keep: entry.Keep}
	if entry.Poll != nil {
		id.Reads = source.KeyOf(entry.Poll.Tool + " " + string(entry.Poll.Arguments))
	} else {
		id.Reads = source.KeyOf(fmt.Sprintf("%q", slices.Sorted(slices.Values(entry.Subscribe.URIs))))
	}
	return id
}

// formerSelf finds, for a configured source that the store does not know, a removed one that read the same from the same app.
func (in *Inbox) formerSelf(rows []store.Source, name string) *store.Source {
	sources := in.settings.Load().Sources
	if sources[name] == nil || slices.ContainsFunc(rows, func(row store.Source) bool { return row.Name == name }) {
		return nil
	}
	now := identityOf(sources[name])
	for _, row := range rows {
		was := row.Status.Identity
		same := was.Reads == now.Reads && (was.Upstream == now.Upstream || was.App != "" && was.App == now.App)
		if was.Reads == "" { // stored before sources had identities
			var b source.Bookmark
			same = json.Unmarshal(row.Bookmark, &b) == nil && b.Origin == source.Origin(sources[name])
		}
		if same && sources[row.Name] == nil {
			return &row
		}
	}
	return nil
}

// inherit gives a renamed source all that it had under its old name. It reports
// false while a server with the old configuration still runs it.
func (w *worker) inherit(ctx context.Context) (ready bool, err error) {
	rows, err := w.parts.Store.Sources(ctx)
	former := w.formerSelf(rows, w.name)
	if err != nil || former == nil {
		return err == nil, err
	}
	now := time.Now()
	if held, err := w.parts.Store.LeaseSource(ctx, former.Name, w.parts.Holder, now, now.Add(leaseLasts)); !held {
		return false, err
	}
	if err := w.recallDeliveries(ctx, former.Name); err != nil {
		return false, err
	}
	if err := w.parts.Store.RenameSource(ctx, former.Name, w.name, w.parts.Holder); err != nil {
		return false, err
	}
	w.parts.Log.Info("source was renamed, and keeps its threads", "source", w.name, "was", former.Name)
	return true, w.parts.Audit.Append("source", sourceEvent{Source: w.name, State: "renamed", Was: former.Name})
}

// recallDeliveries ends what is under way in a source's name: its holds, and repeats that a handler knows only from that caller.
func (in *Inbox) recallDeliveries(ctx context.Context, name string) error {
	undelivered, err := in.parts.Store.UndeliveredMessages(ctx, name)
	for _, m := range undelivered {
		if err != nil || m.State == store.MessagePending && m.Delivery.MaybeArrived.IsZero() {
			continue
		}
		set := func(state, why string) error {
			_, err := in.parts.Store.ChangeMessage(ctx, name, m.Seq, func(m *store.Message) error {
				m.State, m.Delivery.Error = state, why
				return nil
			})
			return err
		}
		if err = set(store.MessageUnconfirmed, "Its source was renamed or removed during the delivery."); err != nil || m.State != store.MessageHeld {
			continue
		}
		var undone bool
		if undone, err = in.undoHold(ctx, fmt.Sprintf(messageRef, name, m.Seq, m.Delivery.Attempts), callerOf(name).ID); undone {
			err = set(store.MessagePending, "")
		}
	}
	return err
}

// retire winds down a source that is no longer configured, unless another server still runs it or it has only been renamed.
func (in *Inbox) retire(ctx context.Context, row store.Source, rows []store.Source) error {
	for name := range in.settings.Load().Sources {
		if former := in.formerSelf(rows, name); former != nil && former.Name == row.Name {
			return nil
		}
	}
	keep := cmp.Or(row.Status.Identity.Keep, removedLasts)
	if time.Now().Before(row.LeaseUntil) {
		return nil
	}
	if row.Status.State == removed && time.Since(row.Status.Removed) > max(keep, removedLasts) {
		_, err := in.parts.Store.ForgetSource(ctx, row.Name, in.parts.Holder, time.Now())
		return err
	}
	if row.Status.State != removed {
		if err := in.markRemoved(ctx, row); err != nil {
			return err
		}
	}
	return in.parts.Store.PruneInbox(ctx, row.Name, time.Now().Add(-keep))
}

const removed = "removed"

func (in *Inbox) markRemoved(ctx context.Context, row store.Source) error {
	now := time.Now()
	if held, err := in.parts.Store.LeaseSource(ctx, row.Name, in.parts.Holder, now, now); !held {
		return err
	}
	waiting, err := in.parts.Store.RepliesIn(ctx, row.Name, store.ReplyWaiting)
	for _, r := range waiting {
		err = errors.Join(err, in.cancel(ctx, r.ID, store.ReplyCancelled, "Its source was removed.", callerOf(row.Name).ID))
	}
	if err := errors.Join(err, in.recallDeliveries(ctx, row.Name)); err != nil {
		return err
	}
	status := store.SourceStatus{State: removed, Removed: now, Identity: row.Status.Identity}
	return errors.Join(in.parts.Store.SetSourceStatus(ctx, row.Name, in.parts.Holder, status), in.parts.Audit.Append("source", sourceEvent{Source: row.Name, State: removed}))
}

// undoHold undoes the latest hold with a Ref, and reports false if there is none or it is too late.
func (in *Inbox) undoHold(ctx context.Context, ref, by string) (undone bool, err error) {
	holds, err := in.parts.Approvals.ByRef(ctx, ref, 1)
	if len(holds) == 0 {
		return false, err
	}
	_, err = in.parts.Approvals.Undo(ctx, holds[0].ID, approval.Approver{ID: by})
	if _, tooLate := errors.AsType[*approval.DecidedError](err); tooLate {
		return false, nil
	}
	return err == nil, err
}
