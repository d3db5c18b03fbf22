package inbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
)

// SourceView is how a source is doing.
type SourceView struct {
	store.SourceStatus
	Name        string
	Entry       *config.Source
	Undelivered int
	Gap         store.Gap
}

// Sources lists the configured sources by name.
func (in *Inbox) Sources(ctx context.Context) ([]SourceView, error) {
	entries := in.settings.Load().Sources
	rows, err := in.parts.Store.Sources(ctx)
	var views []SourceView
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		view := SourceView{Name: name, Entry: entries[name]}
		for _, row := range rows {
			if row.Name != name {
				continue
			}
			if view.Undelivered, view.Gap = row.Undelivered, row.Gap; row.LeaseUntil.After(time.Now()) {
				view.SourceStatus = row.Status
			}
		}
		view.State = cmp.Or(view.State, source.Connecting)
		views = append(views, view)
	}
	return views, err
}

// Counts is what needs a person.
type Counts struct {
	Replies int // that wait
	Failed  int // threads with trouble
	Sources int // that have a gap or do not work
}

// Total is their sum.
func (c Counts) Total() int { return c.Replies + c.Failed + c.Sources }

// Waiting counts for one source, or for all for "".
func (in *Inbox) Waiting(ctx context.Context, sourceName string) (counts Counts, err error) {
	sources, err := in.Sources(ctx)
	for _, s := range sources {
		if sourceName != "" && s.Name != sourceName {
			continue
		}
		waiting, errWaiting := in.parts.Store.RepliesIn(ctx, s.Name, store.ReplyWaiting)
		troubled, errTroubled := in.parts.Store.TroubledThreads(ctx, s.Name)
		counts.Replies, counts.Failed, err = counts.Replies+len(waiting), counts.Failed+troubled, errors.Join(err, errWaiting, errTroubled)
		if s.NeedsAttention() {
			counts.Sources++
		}
	}
	return counts, err
}

// NeedsAttention reports whether messages are being lost or held up.
func (s SourceView) NeedsAttention() bool {
	return s.Gap.Text != "" || s.State == source.Error || s.State == source.Retrying || s.Undelivered > 0 && s.DeliveryError != ""
}

// HeldReply is what an approver must know of a reply, beyond its call.
type HeldReply struct {
	Recipient, ThreadPath string
	Text                  string // masked
	Outdated              bool   // the thread has had a message since
}

// HeldReply returns nil for a call that is no reply.
func (in *Inbox) HeldReply(ctx context.Context, h *approval.HeldCall) *HeldReply {
	if id, isReply := strings.CutPrefix(h.Ref, replyRef); isReply {
		if r, c, err := in.replyAndThread(ctx, id); err == nil {
			return &HeldReply{in.titleOf(ctx, c), ThreadPath(c.Source, c.Key), r.Content.Text, r.Open() && c.outdates(&r)}
		}
	}
	return nil
}

// ThreadRow is a thread in a list.
type ThreadRow struct {
	store.ThreadSummary
	Audience
	InForce    string      // the level
	Attachment *Attachment // of its last message
}

// ThreadQuery picks threads.
type ThreadQuery struct {
	Source string // "" for all
	Filter store.ThreadFilter
	Search string // words, each of which is in its title, its key, a sender's name, a message or a reply
}

// Threads lists those with trouble, and then the latest first.
func (in *Inbox) Threads(ctx context.Context, q ThreadQuery, offset, limit int) (rows []ThreadRow, more bool, err error) {
	entries := in.settings.Load().Sources
	if q.Source != "" && entries[q.Source] == nil {
		return nil, false, Refusal("There is no such source.")
	}
	names := []string{q.Source}
	if q.Source == "" {
		names = slices.Collect(maps.Keys(entries))
	}
	search, from, count := newSearch(q.Search), offset, limit+1
	if len(search.words) > 0 {
		from, count = 0, math.MaxInt32
		for _, name := range names {
			if err := search.read(ctx, in.parts.Store, name); err != nil {
				return nil, false, err
			}
		}
	}
	found, err := in.parts.Store.Threads(ctx, names, q.Filter, from, count)
	for _, t := range found {
		c := &conversation{t.Thread, entries[t.Source]}
		audience := c.audience(t.Last)
		switch {
		case len(search.words) > 0 && !search.note(t.Source, t.Key, t.Key, audience.Title):
		case from < offset:
			from++
		case len(rows) == limit:
			return rows, true, err
		default:
			rows = append(rows, ThreadRow{t, audience, c.level(), attachmentOf(c.entry, &t.Last)})
		}
	}
	return rows, false, err
}

// ThreadView is one page of a thread.
type ThreadView struct {
	store.Thread
	Entry   *config.Source
	InForce string // the level
	Audience
	Events    []Event
	LastShown int64 // the Seq of the last message on the page
	Older     int64 // "before" for the page before this one, or zero
}

// Event is a message or a reply.
type Event struct {
	Message    *store.Message
	Attachment *Attachment // of the message
	Reply      *store.Reply
	Hold       *approval.HeldCall // of a reply that waits
	Outdated   bool               // it waits, and the thread has had a message since
}

// At is when it came or was sent. For a reply that has not been sent, it is when that was written.
func (e Event) At() time.Time {
	switch {
	case e.Message != nil:
		return e.Message.Received
	case e.Reply.State == store.ReplySent && e.Reply.Progress.Since.After(e.Reply.Created):
		return e.Reply.Progress.Since
	}
	return e.Reply.Created
}

// Thread returns the last messages before a sequence number, or the latest for zero, with the replies among them.
func (in *Inbox) Thread(ctx context.Context, sourceName, key string, before int64, limit int) (*ThreadView, error) {
	c, err := in.conversation(ctx, sourceName, key)
	if err != nil {
		return nil, err
	}
	messages, err := in.parts.Store.Messages(ctx, sourceName, key, cmp.Or(before, math.MaxInt64), limit+1)
	if err != nil {
		return nil, err
	}
	view := &ThreadView{Thread: c.Thread, Entry: c.entry, InForce: c.level()}
	var last store.MessageContent
	if len(messages) > 0 {
		last, view.LastShown = messages[0].Content, messages[0].Seq
	}
	view.Audience = c.audience(last)
	from, until := time.Time{}, time.Now().Add(time.Hour)
	if len(messages) > limit {
		messages = messages[:limit]
		view.Older, from = messages[limit-1].Seq, messages[limit-1].Received
	}
	if next, err := in.parts.Store.Message(ctx, sourceName, before); err == nil {
		until = next.Received
	}
	for _, m := range slices.Backward(messages) {
		view.Events = append(view.Events, Event{Message: &m, Attachment: attachmentOf(c.entry, &m.Content)})
	}
	replies, err := in.parts.Store.Replies(ctx, sourceName, key, until, max(limit, lookBack))
	if err != nil {
		return nil, err
	}
	for _, r := range replies {
		event := Event{Reply: &r}
		if r.State == store.ReplyWaiting {
			event.Outdated = c.outdates(&r)
			if event.Hold, err = in.holdOf(ctx, r.ID); err != nil {
				return nil, err
			}
		} else if event.At().Before(from) || event.At().After(until) {
			continue
		}
		view.Events = append(view.Events, event)
	}
	slices.SortStableFunc(view.Events, func(a, b Event) int { return a.At().Compare(b.At()) })
	return view, nil
}

type threadEvent struct {
	Source      string  `json:"source"`
	Thread      string  `json:"thread"`
	By          string  `json:"by"`
	Level       *string `json:"level,omitempty"`
	AllowAuto   *bool   `json:"allow_auto,omitempty"`
	Redelivered int64   `json:"redelivered,omitempty"`
	Dismissed   bool    `json:"dismissed,omitempty"`
}

// SetAutonomy stores a person's choice for a thread. The level "" follows the source's.
func (in *Inbox) SetAutonomy(ctx context.Context, sourceName, key, level string, allowAuto bool, by string) error {
	c, err := in.conversation(ctx, sourceName, key)
	if err != nil {
		return err
	}
	if level != "" && !slices.Contains(c.entry.Levels(), level) {
		return Refusal("This source has no such level. Approve and auto need a reply tool.")
	}
	if err := in.parts.Audit.Append("thread", threadEvent{Source: sourceName, Thread: key, By: by, Level: &level, AllowAuto: &allowAuto}); err != nil {
		return err
	}
	return in.parts.Store.SetThreadAutonomy(ctx, sourceName, key, level, allowAuto)
}

// Dismiss notes that a person has seen a thread's trouble or, for the key "", a source's gap.
func (in *Inbox) Dismiss(ctx context.Context, sourceName, key, by string) error {
	if in.settings.Load().Sources[sourceName] == nil || !isKey(key) {
		return ErrNotFound
	}
	if err := in.parts.Audit.Append("thread", threadEvent{Source: sourceName, Thread: key, By: by, Dismissed: true}); err != nil {
		return err
	}
	if key == "" {
		return in.parts.Store.DismissGap(ctx, sourceName)
	}
	return in.parts.Store.DismissTrouble(ctx, sourceName, key)
}
