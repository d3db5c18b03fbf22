package inbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	retryEvery    = time.Minute
	thoroughEvery = 10 * time.Minute
	// After so many failures a round tries only new messages, so that an outage does not cost the square of the backlog.
	failuresPerRound = 10
	// After so many attempts a message no longer holds up the later ones of its thread.
	attemptsInTurn = 3
	// repeatsAreKnownFor is how long a handler that is given {{id}} is trusted to remember it. Kanna does for 30 minutes.
	repeatsAreKnownFor = 25 * time.Minute
	finishFor          = 10 * time.Second // for a delivery under way when its source stops

	messageRef = "message %s %d %d" // source, sequence number, attempt
)

var errInterrupted = errors.New("the server stopped during the delivery")

// deliverAll delivers one message at a time, oldest first, until ctx ends.
func (w *worker) deliverAll(ctx context.Context) {
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(finishFor, cancel) })
	retry, retryAll := time.Tick(retryEvery), time.Tick(thoroughEvery)
	for thorough := true; ctx.Err() == nil; {
		failure := textOf(w.deliverRound(ctx, finishing, thorough))
		if ctx.Err() != nil {
			return
		}
		before, _ := w.setStatus(func(status *store.SourceStatus) { status.DeliveryError = failure })
		if failure != "" && failure != before.DeliveryError {
			w.parts.Log.Warn("a message could not be delivered", "source", w.name, "error", failure)
		}
		thorough = false
		select {
		case <-w.due:
		case <-retry:
		case <-retryAll:
			thorough = true
		case <-ctx.Done():
		}
	}
}

// deliverRound returns the first failure. It starts deliveries during ctx, and they run under finishing.
func (w *worker) deliverRound(ctx, finishing context.Context, thorough bool) error {
	undelivered, first := w.parts.Store.UndeliveredMessages(ctx, w.name)
	failures, blocked := 0, map[string]bool{}
	for _, m := range undelivered {
		if m.State == store.MessageDelivering { // nothing of ours is under way, so its server has stopped
			if err := w.conclude(ctx, &m, dispatch.Outcome{Status: dispatch.Unknown, Message: errInterrupted.Error()}); err != nil {
				return err
			}
		}
		untried := m.Delivery.Attempts == 0
		if m.State == store.MessagePending && !blocked[m.Thread] && (untried || thorough || failures < failuresPerRound) && ctx.Err() == nil {
			if err := w.deliver(finishing, &m); err != nil {
				return err
			}
			if m.State == store.MessagePending || m.State == store.MessageUnconfirmed {
				failures, first = failures+1, cmp.Or(first, errors.New(m.Delivery.Error))
			}
		}
		if m.State == store.MessageHeld || m.State == store.MessagePending && m.Delivery.Attempts < attemptsInTurn {
			blocked[m.Thread] = true
		}
	}
	return first
}

// deliver makes one attempt, and leaves its outcome in m. An error is the store's.
func (w *worker) deliver(ctx context.Context, m *store.Message) (err error) {
	c, err := w.conversation(ctx, w.name, m.Thread)
	if err != nil {
		return err
	}
	*m, err = w.parts.Store.ChangeMessage(ctx, w.name, m.Seq, func(m *store.Message) error {
		d := &m.Delivery
		switch {
		case m.State != store.MessagePending:
			return store.ErrSpent
		case !d.MaybeArrived.IsZero() && (!c.knowsRepeats() || time.Since(d.MaybeArrived) > repeatsAreKnownFor):
			m.State = store.MessageUnconfirmed
		default:
			m.State, d.ID, d.Attempts, d.Began = store.MessageDelivering, cmp.Or(d.ID, rand.Text()), d.Attempts+1, time.Now()
		}
		return nil
	})
	if err != nil || m.State != store.MessageDelivering {
		w.announceUnconfirmed(c, m)
		return err
	}
	outcome := w.callHandler(ctx, c, m)
	return w.conclude(context.WithoutCancel(ctx), m, outcome)
}

func (w *worker) callHandler(ctx context.Context, c *conversation, m *store.Message) dispatch.Outcome {
	if c.entry.Action == config.ActionNotify {
		title := cmp.Or(m.Content.Sender, "A message")
		if to := c.audience(m.Content); !to.Direct && c.entry.Paths.Thread != "" {
			title += ", to " + to.Title + ","
		}
		err := w.parts.Notify(ctx, notify.Announcement{
			Event: "message", ID: m.Delivery.ID, Title: title + " in " + w.name, Text: m.Content.Text,
			Link: w.settings.Load().PublicURL + ThreadPath(w.name, m.Thread),
		})
		if err != nil {
			return dispatch.Outcome{Status: dispatch.NotSent, Message: "the webhook failed: " + err.Error()}
		}
		return dispatch.Outcome{Status: dispatch.Answered}
	}
	call, err := c.handlerCall(m, m.Delivery.ID, c.messagePrompt(m))
	if err != nil {
		return dispatch.Outcome{Status: dispatch.NotSent, Message: err.Error()}
	}
	call.Ref = fmt.Sprintf(messageRef, w.name, m.Seq, m.Delivery.Attempts)
	outcome := w.parts.Do(ctx, call)
	if c.usesKanna() && isKannaRepeat(outcome) {
		outcome = w.parts.Do(ctx, kannaProbe(call))
	}
	return outcome
}

// conclude stores the outcome of m's latest attempt, and brings m up to date.
func (in *Inbox) conclude(ctx context.Context, m *store.Message, outcome dispatch.Outcome) error {
	c, err := in.conversation(ctx, m.Source, m.Thread)
	if err != nil {
		return err
	}
	failure := failureOf(outcome)
	var news kannaNews
	if c.usesKanna() {
		news, failure = readKanna(outcome, failure)
	}
	if failure == nil {
		err = in.noteChat(ctx, c, outcome)
	} else if news.chatGone && c.entry.Action == config.ActionNewChat {
		err = in.parts.Store.SetThreadChat(ctx, c.Source, c.Key, store.Chat{})
		defer in.wake(c.Source)
	}
	if err != nil {
		return err
	}
	defer in.announceUnconfirmed(c, m)
	return in.endAttempt(ctx, m, func(m *store.Message) {
		d := &m.Delivery
		switch m.State, d.Error = store.MessagePending, textOf(failure); {
		case failure == nil:
			m.State = store.MessageDelivered
		case outcome.Status == dispatch.Held:
			m.State = store.MessageHeld
		case news.neverArrived:
			d.ID, d.MaybeArrived = "", time.Time{}
		case !d.MaybeArrived.IsZero() || c.entry.Action == config.ActionNotify: // a webhook may get a message twice
		case outcome.Status == dispatch.Unknown || news.mayHaveArrived:
			d.MaybeArrived = d.Began
		case c.usesKanna():
			d.ID = "" // the next attempt may go to another chat, and Kanna refuses one key for two requests
		}
		if m.State == store.MessagePending && !d.MaybeArrived.IsZero() && !c.knowsRepeats() {
			m.State = store.MessageUnconfirmed
		}
	})
}

// endAttempt does nothing if that attempt has been concluded already.
func (in *Inbox) endAttempt(ctx context.Context, m *store.Message, end func(*store.Message)) (err error) {
	attempt := m.Delivery.Attempts
	*m, err = in.parts.Store.ChangeMessage(ctx, m.Source, m.Seq, func(m *store.Message) error {
		if m.Delivery.Attempts == attempt && (m.State == store.MessageDelivering || m.State == store.MessageHeld) {
			end(m)
		}
		return nil
	})
	return err
}

// heldDeliveryEnded takes the end of a handler's call that waited for approval.
func (in *Inbox) heldDeliveryEnded(ctx context.Context, h *approval.HeldCall) error {
	var of store.Message
	if _, err := fmt.Sscanf(h.Ref, messageRef, &of.Source, &of.Seq, &of.Delivery.Attempts); err != nil {
		return ErrNotFound
	}
	m, err := in.parts.Store.Message(ctx, of.Source, of.Seq)
	if err != nil || m.Delivery.Attempts != of.Delivery.Attempts {
		return orNotFound(err)
	}
	defer in.wake(m.Source)
	if h.State == approval.Rejected || h.State == approval.Cancelled || h.State == approval.Expired {
		return in.endAttempt(ctx, &m, func(m *store.Message) {
			m.State, m.Delivery.Error = store.MessageRejected, fmt.Sprintf("Its approval ended as %s.", h.State)
		})
	}
	return in.conclude(ctx, &m, outcomeOf(h))
}

// DeliverAgain queues a message whose delivery is unconfirmed or was rejected.
func (in *Inbox) DeliverAgain(ctx context.Context, source string, seq int64, by string) error {
	if in.settings.Load().Sources[source] == nil {
		return ErrNotFound
	}
	m, err := in.parts.Store.ChangeMessage(ctx, source, seq, func(m *store.Message) error {
		if m.State != store.MessageUnconfirmed && m.State != store.MessageRejected {
			return Refusal("The message is " + m.State + " already.")
		}
		m.State, m.Delivery = store.MessagePending, store.Delivery{Attempts: m.Delivery.Attempts, Declined: m.Delivery.Declined}
		return nil
	})
	if err != nil {
		return orNotFound(err)
	}
	in.wake(source)
	return in.parts.Audit.Append("thread", threadEvent{Source: source, Thread: m.Thread, By: by, Redelivered: seq})
}
