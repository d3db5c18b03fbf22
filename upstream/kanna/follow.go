package kanna

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// pace holds the times by which a chat is followed.
type pace struct {
	poll       time.Duration // between reads, when no event comes
	gap        time.Duration // the least between reads
	grace      time.Duration // for which a state must last before it is believed
	settle     time.Duration // until an entry can have no unseen neighbour of the same age
	outage     time.Duration // for which a wait outlasts Kanna's absence
	progress   time.Duration // the most between progress notifications
	taskOutput time.Duration // to wait for a background task's output
}

var usualPace = pace{
	poll: time.Second, gap: 50 * time.Millisecond, grace: 2 * time.Second, settle: 200 * time.Millisecond,
	outage: 10 * time.Second, progress: 5 * time.Second, taskOutput: 2500 * time.Millisecond,
}

const (
	defaultWait = 45
	quietWait   = 100 // seconds; proxies on the way end a silent request soon after
	pollEntries = 30
)

// waiting says how long to follow a chat. The zero value looks once.
type waiting struct {
	limit time.Duration
	clamp *clamp
}

type clamp struct {
	Requested float64 `json:"requestedSeconds"`
	Applied   float64 `json:"appliedSeconds"`
	Reason    string  `json:"reason"`
}

func (c *call) waitFor(args object) waiting {
	in := struct {
		Seconds float64 `json:"timeoutSeconds"`
	}{defaultWait}
	_ = args.into(&in) // the schema has been checked
	pinged := strings.HasPrefix(c.from.Revision, "2025-")
	if in.Seconds > quietWait && c.progress == nil && !pinged {
		return waiting{quietWait * time.Second, &clamp{in.Seconds, quietWait, "A longer wait needs a progress token. Call wait_for_chat to go on waiting."}}
	}
	return waiting{limit: time.Duration(in.Seconds) * time.Second}
}

// position is a point in a transcript: just after the entry with this id or,
// without one, after this time.
type position struct {
	ID string  `json:"id,omitempty"`
	At float64 `json:"at"`
}

func (p position) reached(e entry) bool { return e.ID == p.ID || e.CreatedAt < p.At }

func (p position) cut(entries []entry) []entry {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.ID == p.ID }); i >= 0 {
		return entries[i+1:]
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.CreatedAt <= p.At })
}

// follower watches a chat: for the turn of one message or, without one, until it rests.
// Kanna's events can be lost or late, so they only prompt a fresh read.
type follower struct {
	*call
	chatID string
	sent   *sent
	after  position

	chat     *chat
	entries  []entry // those after the position
	skipped  bool    // there were more than can be read
	pending  []pendingItem
	state    string
	since    time.Time // when the state last changed
	reported time.Time // when progress was last sent
}

func (c *call) waitForChat(ctx context.Context, args object) (any, error) {
	var in struct {
		ChatID string   `json:"chatId"`
		Cursor *float64 `json:"cursor"`
	}
	if err := args.into(&in); err != nil {
		return nil, err
	}
	f := follower{call: c, chatID: in.ChatID}
	if in.Cursor != nil {
		f.after.At = *in.Cursor
	} else if err := f.startAtLatestPrompt(ctx); err != nil {
		return nil, err
	}
	return f.follow(ctx, c.waitFor(args))
}

func (f *follower) startAtLatestPrompt(ctx context.Context) error {
	about, err := f.call.chat(ctx, f.chatID, defaultEntries)
	if err != nil {
		return err
	}
	entries, _, err := f.pageBack(ctx, about, func(e entry) bool { return e.Kind == kindPrompt })
	for i, e := range entries {
		if e.Kind == kindPrompt && i > 0 {
			f.after = position{entries[i-1].ID, entries[i-1].CreatedAt}
		}
	}
	return err
}

// refresh reads the chat, and as much of its transcript as is new.
func (f *follower) refresh(ctx context.Context) error {
	about, err := f.call.chat(ctx, f.chatID, pollEntries)
	if err != nil {
		return err
	}
	known := f.after
	if n := len(f.entries); n > 0 {
		known = position{f.entries[n-1].ID, f.entries[n-1].CreatedAt}
	}
	entries, complete, err := f.pageBack(ctx, about, known.reached)
	if err != nil {
		return err
	}
	if f.pending, err = f.call.pending(ctx, about); err != nil {
		return err
	}
	f.chat, f.skipped = about, f.skipped || !complete
	f.entries = append(f.entries, known.cut(entries)...)
	if state := fmt.Sprint(about.Runtime.Status, len(about.Queue), len(f.entries)); state != f.state {
		f.state, f.since = state, time.Now()
	}
	return nil
}

func (f *follower) follow(ctx context.Context, w waiting) (*answer, error) {
	began := time.Now()
	if err := f.refresh(ctx); err != nil {
		return nil, err
	}
	var events *exchange
	defer func() {
		if events != nil {
			events.end()
		}
	}()
	for {
		a, final := f.answer(w.limit == 0)
		left := w.limit - time.Since(began)
		cutShort := !final && left > 0 && f.mustStop(began)
		if cutShort {
			a.Next = "Postern is restarting, so the wait ended early; if the next call fails, repeat it in a few seconds. " + a.Next
		}
		if final || left <= 0 || cutShort {
			a.TimedOut, a.Clamp = !final && w.limit > 0, w.clamp
			a.WaitedSeconds = time.Since(began).Round(100 * time.Millisecond).Seconds()
			return a, nil
		}
		f.reportProgress(began)
		if events == nil || !events.socket.alive() {
			events, _, _ = f.client.subscribe(ctx, "chat", chatTopic{f.chatID, 1}) // polling does without
		} else if err := f.pause(ctx, events, left); err != nil {
			return nil, err
		}
		if events == nil {
			if err := sleep(ctx, min(left, f.pace.poll)); err != nil {
				return nil, err
			}
		}
		if err := f.refreshPatiently(ctx, began.Add(w.limit)); err != nil {
			return nil, err
		}
	}
}

// mustStop reports whether the server is waiting for this call to end. Whether a message
// whose ack was lost has arrived takes a moment to tell, and the caller depends on that.
func (f *follower) mustStop(began time.Time) bool {
	t := f.turn()
	return f.stopping() && (f.sent == nil || f.sent.Accepted || t.started || t.queued || time.Since(began) > f.pace.outage)
}

func (a *adapter) stopping() bool {
	select {
	case <-a.options.Stopping:
		return true
	default:
		return false
	}
}

// pause waits for a sign of change, or for the next poll.
func (f *follower) pause(ctx context.Context, events *exchange, left time.Duration) error {
	wait := f.pace.poll
	if time.Since(f.since) < f.pace.settle {
		wait = f.pace.settle
	}
	select {
	case <-events.replies:
	case <-events.socket.lost:
	case <-f.options.Stopping:
	case <-time.After(min(wait, left)):
	case <-ctx.Done():
	}
	return sleep(ctx, f.pace.gap)
}

// refreshPatiently rides out a short break in the connection.
func (f *follower) refreshPatiently(ctx context.Context, deadline time.Time) error {
	began := time.Now()
	for {
		err := f.refresh(ctx)
		_, deleted := errors.AsType[notFound](err)
		if err == nil || deleted || time.Since(began) > f.pace.outage || time.Now().After(deadline) || f.stopping() || sleep(ctx, f.pace.gap) != nil {
			return err
		}
	}
}

// reportProgress names the state and the latest step, but none of the text.
func (f *follower) reportProgress(began time.Time) {
	changed := f.since.After(f.reported) && time.Since(f.reported) >= f.pace.poll
	if f.progress == nil || !changed && time.Since(f.reported) < f.pace.progress {
		return
	}
	message := "Kanna is " + strings.ReplaceAll(f.chat.Runtime.Status, "_", " ")
	if n := len(f.entries); n > 0 && f.entries[n-1].Kind == kindToolCall {
		message += ": " + f.entries[n-1].tool().Name
	}
	f.reported = time.Now()
	f.progress(time.Since(began).Seconds(), message)
}
