package inbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const (
	// MaxReplyBytes bounds the text of a reply.
	MaxReplyBytes = 32 << 10

	// GivenToHandler is the note of a reply that counts as sent once an agent has been asked to send it.
	GivenToHandler = "It was given to the handler's chat, whose agent sends it."

	sendTimeout    = time.Minute
	abandonedAfter = sendTimeout + 10*time.Second
	// For this long, a person's same text is taken for a slip even if the thread has had another message.
	repeatWindow = 10 * time.Minute

	byPerson  = "person" // input.reply.by; no caller has this id
	ruleOff   = "autonomy-off"
	replyRef  = "reply "
	lookBack  = 50 // replies of a thread, besides those that still wait
	errIgnore = Refusal("Proposals for this thread are ignored, so nothing was kept or sent. Do not try another way.")
)

type replyEvent struct {
	Source  string `json:"source"`
	Thread  string `json:"thread"`
	ReplyID string `json:"reply_id"`
	By      string `json:"by"`
	ByEmail string `json:"by_email,omitempty"`
	State   string `json:"state"`
	CallID  string `json:"call_id,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Send sends a person's own reply. If the thread has just been sent the same text, as by Back and Send or from a second device,
// it returns that reply as a repeat. To send the text once more, name that reply's id as again.
func (in *Inbox) Send(ctx context.Context, sourceName, thread, text string, by approval.Approver, again string) (_ store.Reply, repeat bool, err error) {
	c, err := in.conversation(ctx, sourceName, thread)
	if err != nil {
		return store.Reply{}, false, err
	}
	if off, err := in.parts.Store.Off(ctx); err != nil {
		return store.Reply{}, false, err
	} else if off {
		return store.Reply{}, false, Refusal("Postern is off, so nothing was sent. Switch it on in the Overview, or run `postern on`.")
	}
	confirmed := false // the earlier replies come newest first, and a confirmation covers those before its own
	return in.answer(ctx, c, store.ReplyContent{By: by.ID, ByEmail: by.Email, Text: text, Answers: c.Latest}, func(earlier store.Reply) bool {
		confirmed = confirmed || earlier.ID == again
		left := earlier.State != store.ReplyCancelled && (earlier.State != store.ReplyWaiting || !earlier.Content.Proposed)
		return left && !confirmed && (earlier.Content.Answers == c.Latest || time.Since(earlier.Progress.Since) < repeatWindow)
	})
}

// propose takes an agent's reply. The same text in answer to the same message is a repeat.
func (in *Inbox) propose(ctx context.Context, c *conversation, by agent, content store.ReplyContent) (_ store.Reply, repeat bool, err error) {
	if c.entry.Disabled {
		return store.Reply{}, false, Refusal("This source is disabled.")
	}
	content.By, content.ByEmail, content.Proposed = by.Caller.ID, by.Caller.Email, true
	if content.SealedAgent, err = in.sealAgent(ctx, by); err != nil {
		return store.Reply{}, false, err
	}
	return in.answer(ctx, c, content, func(earlier store.Reply) bool { return earlier.Content.Answers >= content.Answers })
}

func (in *Inbox) answer(ctx context.Context, c *conversation, content store.ReplyContent, repeats func(earlier store.Reply) bool) (_ store.Reply, repeat bool, err error) {
	id, text := rand.Text(), strings.TrimSpace(strings.ReplaceAll(content.Text, "\r\n", "\n"))
	call, err := in.replyCall(ctx, c, id, text)
	if err != nil {
		return store.Reply{}, false, err
	}
	thread, err := in.forPolicy(ctx, c)
	if err != nil {
		return store.Reply{}, false, err
	}
	call.Ref, call.Author, call.AuthorEmail = replyRef+id, content.By, content.ByEmail
	call.Reply = &policy.Reply{Source: c.Source, By: byPerson, Confidence: 1, Text: text, Thread: thread}
	if content.Proposed {
		call.Reply.By, call.Reply.Confidence, call.Reply.Thread.Outdated = content.By, content.Confidence, content.Answers < c.Latest
	}

	ctx = context.WithoutCancel(ctx) // whoever hangs up now must still find the outcome
	content.Text = in.settings.Load().Mask(call.Upstream, text)
	now := time.Now()
	reply, err := in.parts.Store.AddReply(ctx, store.Reply{
		ID: id, Source: c.Source, Thread: c.Key, Digest: source.KeyOf(text),
		Created: now, State: store.ReplySending, Progress: store.ReplyProgress{Since: now}, Content: content,
	}, repeats)
	if err != nil || reply.ID != id {
		return reply, true, err
	}
	if !content.Proposed {
		if err := in.withdrawOvertaken(ctx, c); err != nil {
			return reply, false, errors.Join(err, in.parts.Store.DeleteReply(ctx, id))
		}
	}
	outcome := in.transmit(ctx, call)
	if outcome.Status == dispatch.Denied && slices.Contains(outcome.Rules, ruleOff) {
		if err := in.parts.Store.DeleteReply(ctx, id); err != nil {
			return reply, false, err
		}
		return reply, false, errIgnore
	}
	reply, err = in.record(ctx, c, id, outcome)
	return reply, false, err
}

func (in *Inbox) transmit(ctx context.Context, call dispatch.Request) dispatch.Outcome {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return in.parts.Do(ctx, call)
}

// replyCall makes the call of the reply tool or, without one, the call that asks the handler to send.
func (in *Inbox) replyCall(ctx context.Context, c *conversation, id, text string) (dispatch.Request, error) {
	switch {
	case c.entry.Reply == nil && c.entry.Handler == nil:
		return dispatch.Request{}, Refusal("This source only notifies, and has no reply tool, so it cannot reply.")
	case text == "":
		return dispatch.Request{}, Refusal("The reply is empty.")
	case len(text) > MaxReplyBytes:
		return dispatch.Request{}, Refusal(fmt.Sprintf("The reply is longer than %d KiB.", MaxReplyBytes>>10))
	}
	latest, err := in.parts.Store.Message(ctx, c.Source, c.Latest)
	if errors.Is(err, store.ErrNotFound) {
		err = Refusal("The thread's messages are no longer kept, so there is none to answer.")
	}
	if err != nil {
		return dispatch.Request{}, err
	}
	var call dispatch.Request
	if tool := c.entry.Reply; tool != nil {
		call = dispatch.Request{Upstream: c.entry.Upstream, Tool: tool.Tool, Caller: callerOf(c.Source)}
		call.Arguments, err = tool.Template.Fill(c.values(&latest).WithObject("reply", wire.Object{}.With("text", wire.Quote(text))).Bytes())
	} else {
		call, err = c.handlerCall(&latest, id, c.replyPrompt(&latest, text))
	}
	if err != nil {
		return call, Refusal(fmt.Sprintf("Nothing was sent: in the thread's latest message, %v.", err))
	}
	return call, nil
}

// record stores what became of a reply's call.
func (in *Inbox) record(ctx context.Context, c *conversation, id string, outcome dispatch.Outcome) (store.Reply, error) {
	failure := failureOf(outcome)
	state, progress := store.ReplySent, store.ReplyProgress{CallID: outcome.CallID, Note: textOf(failure)}
	news, _ := readKanna(outcome, failure)
	switch tool := c.entry.Reply; {
	case outcome.Status == dispatch.Held:
		state, progress.Note = store.ReplyWaiting, ""
	case outcome.Status == dispatch.Unknown, tool == nil && news.mayHaveArrived:
		state = store.ReplyUnconfirmed
	case failure != nil:
		state = store.ReplyFailed
	case tool == nil:
		progress.Note = GivenToHandler
		if err := in.noteChat(ctx, c, outcome); err != nil {
			return store.Reply{}, err
		}
	case tool.IDPath != "":
		if sentID := source.PickOutput(outcome.Result, tool.IDPath); sentID != "" {
			progress.Echo = source.KeyOf(sentID)
		} else {
			progress.Note = fmt.Sprintf("The result has no id at %q, so this may come back in as a message.", tool.IDPath)
		}
	}
	reply, err := in.move(ctx, id, "", state, progress)
	if errors.Is(err, store.ErrSpent) {
		return reply, nil
	}
	if err == nil && (state == store.ReplyWaiting || state == store.ReplySent) {
		err = in.withdrawOvertaken(ctx, c)
	}
	return reply, err
}

// move takes an open reply from one state, or from any for "", to another. Otherwise the error is [store.ErrSpent].
func (in *Inbox) move(ctx context.Context, id, from, to string, progress store.ReplyProgress) (store.Reply, error) {
	r, err := in.parts.Store.ChangeReply(ctx, id, func(r *store.Reply) error {
		if from != "" && r.State != from {
			return store.ErrSpent
		}
		progress.Since = time.Now()
		r.State, r.Progress = to, progress
		return nil
	})
	if err == nil && to != store.ReplySending { // which the call's own start event tells
		event := replyEvent{r.Source, r.Thread, r.ID, r.Content.By, r.Content.ByEmail, r.State, progress.CallID, progress.Note}
		if err := in.parts.Audit.Append("reply", event); err != nil {
			in.parts.Log.Error("a reply's change of state is missing from the audit log", "reply_id", id, "error", err)
		}
	}
	return r, err
}
