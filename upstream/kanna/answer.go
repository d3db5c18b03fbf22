package kanna

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxActivity      = 20
	maxActivityBytes = 500
	maxReplyBytes    = 200_000
)

// answer is what send_message and wait_for_chat return.
type answer struct {
	ChatID        string        `json:"chatId"`
	Status        string        `json:"status"`
	Busy          bool          `json:"busy"`
	Done          bool          `json:"done"`
	Outcome       string        `json:"outcome,omitempty"` // once done: "success", "failed", "cancelled" or "not_run"
	Error         string        `json:"error,omitempty"`
	AssistantText string        `json:"assistantText"`
	Activity      []item        `json:"activity"`
	Pending       []pendingItem `json:"pendingToolRequests"`
	Cursor        float64       `json:"cursor"`
	Queued        bool          `json:"queued"`
	QueuedID      string        `json:"queuedMessageId,omitempty"`
	Stalled       bool          `json:"stalled,omitzero"`
	Incomplete    bool          `json:"incomplete,omitzero"` // older entries were too many to read
	TimedOut      bool          `json:"timedOut"`
	WaitedSeconds float64       `json:"waitedSeconds"`
	Clamp         *clamp        `json:"timeoutClamp,omitzero"`
	Duplicate     bool          `json:"duplicate,omitzero"`
	DuplicateOf   string        `json:"duplicateOf,omitempty"`
	DuplicateVia  string        `json:"duplicateVia,omitempty"`
	Next          string        `json:"next"`
}

// turn is the part of the follower's entries that is being waited for.
type turn struct {
	from, to int
	queued   bool
	queuedID string
	started  bool
	ended    bool
}

func (f *follower) turn() turn {
	t := turn{to: len(f.entries)}
	s := f.sent
	if s == nil {
		if t.queued = len(f.chat.Queue) > 0; t.queued {
			t.queuedID = f.chat.Queue[0].ID
		}
		return t
	}
	t.queuedID, t.queued = s.QueuedID, f.chat.isQueued(s.QueuedID)
	if !s.Accepted { // the ack, and with it the id, was lost
		if i := slices.IndexFunc(f.chat.Queue, func(q queuedMessage) bool { return textDigest(q.Content) == s.Digest }); i >= 0 {
			t.queuedID, t.queued = f.chat.Queue[i].ID, true
		}
	}
	if s.BuiltIn && !t.queued {
		t.started = true
		return t
	}
	t.from = len(f.entries)
	for i, twins := 0, s.Twins; i < len(f.entries) && twins >= 0 && !t.queued; i++ {
		if s.isPrompt(f.entries[i]) {
			t.from, t.started = i, true
			twins--
		}
	}
	for i := t.from + 1; i < len(f.entries) && !t.ended; i++ {
		switch e := f.entries[i]; {
		case e.endsTurn():
			t.to, t.ended = i+1, true
		case e.Kind == kindPrompt: // a restart of Kanna leaves a turn without an end
			t.to, t.ended = i, true
		}
	}
	return t
}

func (s *sent) isPrompt(e entry) bool {
	if e.Kind != kindPrompt {
		return false
	}
	text := e.Fields.text("content")
	if e.Fields["steered"].Kind() == 't' { // message.steer puts a note before the text
		_, text, _ = strings.Cut(text, "</system-message>")
	}
	return textDigest(text) == s.Digest
}

// answer says how things stand, and whether waiting longer would be of no use.
// At a glance there is no second look, so a queue at rest counts as stalled.
func (f *follower) answer(glance bool) (a *answer, final bool) {
	t, rests := f.turn(), f.chat.atRest()
	// A chat rests for a moment between turns, and waits a moment before it shows the question.
	lasting := time.Since(f.since) >= f.pace.grace
	a = &answer{ChatID: f.chatID, Status: f.chat.Runtime.Status, Busy: !rests, Queued: t.queued, QueuedID: t.queuedID}
	a.Stalled = rests && t.queued && (lasting || glance)
	a.Done = t.ended || rests && !t.queued && (lasting || f.sent == nil && !turnIsOpen(f.entries))

	shown := f.entries[:t.to]
	if !a.Done {
		a.Pending = f.pending
		// The cursor is a time, so an entry is held back while another of the same
		// millisecond may still be on its way. It comes with the next answer.
		if now := f.chat.Runtime.Timings.Now; now > 0 && time.Since(f.since) < f.pace.settle {
			shown = settled(shown, now-float64(f.pace.settle.Milliseconds()))
		}
	}
	own := shown[min(t.from, len(shown)):]
	a.AssistantText, a.Cursor, a.Incomplete = assistantText(own), newest(shown, f.after.At), f.skipped
	if t.started {
		shown = own
	}
	a.Activity = activity(shown)
	if a.Done {
		a.Outcome, a.Error = outcome(f.entries[t.from:t.to], a.Status, f.sent != nil && !t.started)
	}
	a.Next = a.next()
	waits := len(f.pending) > 0 && time.Since(f.since) >= f.pace.settle || a.Status == statusWaiting && lasting
	return a, a.Done || a.Stalled || waits
}

// settled drops the entries from the first that is newer than the time.
func settled(entries []entry, until float64) []entry {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.CreatedAt > until }); i >= 0 {
		return entries[:i]
	}
	return entries
}

func turnIsOpen(entries []entry) bool {
	for _, e := range slices.Backward(entries) {
		if e.endsTurn() || e.Kind == kindPrompt || e.Kind == kindText {
			return !e.endsTurn()
		}
	}
	return false
}

// assistantText joins what the agent said. If that is too long, the end matters most.
func assistantText(entries []entry) string {
	var blocks []string
	size := 0
	for _, e := range slices.Backward(entries) {
		if e.Kind != kindText || e.Hidden {
			continue
		}
		text := clip(e.Fields.text("text"), maxReplyBytes)
		if size += len(text); size > maxReplyBytes && blocks != nil {
			blocks = append(blocks, "[earlier text left out; get_chat has it]")
			break
		}
		blocks = append(blocks, text)
	}
	slices.Reverse(blocks)
	return strings.Join(blocks, "\n\n")
}

func activity(entries []entry) []item {
	var list []item
	for i := len(entries); i > 0 && len(list) < maxActivity; i-- {
		list = append(list, items(entries[i-1:i])...)
	}
	slices.Reverse(list)
	for i := range list {
		list[i].Text = clip(list[i].Text, maxActivityBytes)
	}
	return list
}

// outcome says how the last turn among the entries ended, and why if it failed.
func outcome(entries []entry, status string, neverStarted bool) (how, why string) {
	if neverStarted {
		return "not_run", ""
	}
	var apiError string // a failed result has no text; the reason comes before it
	for _, e := range entries {
		switch {
		case e.Kind == kindPrompt:
			how, why, apiError = "failed", "The turn stopped without a result. Kanna may have been restarted.", ""
		case e.Kind == kindAPIError:
			apiError = e.Fields.text("text")
		case e.Kind == kindInterrupted:
			how, why = "cancelled", ""
		case e.Kind == kindResult && e.isError():
			how, why = "failed", cmp.Or(e.Fields.text("result"), apiError)
		case e.Kind == kindResult:
			how, why = "success", ""
		case e.Kind == "cron_command_error":
			how, why = "failed", e.Fields.text("message")
		}
	}
	if how == "" && status == "failed" {
		how = "failed"
	}
	return how, clip(why, maxToolBytes)
}

func (a *answer) next() string {
	wait := fmt.Sprintf("wait_for_chat with chatId %q and cursor %s", a.ChatID, strconv.FormatFloat(a.Cursor, 'f', -1, 64))
	switch {
	case a.Stalled:
		return fmt.Sprintf("The chat is at rest, so the queued message will not start by itself. Call kanna_command with type message.dequeue to remove it, "+
			"or message.steer to run it now, with params %s.", encode(map[string]string{"chatId": a.ChatID, "queuedMessageId": a.QueuedID}))
	case len(a.Pending) > 0:
		return fmt.Sprintf("The agent is waiting for the user. Answer what is in pendingToolRequests with %s, then call %s.", a.Pending[0].AnswerWith, wait)
	case !a.Done && a.Status == statusWaiting:
		return "The agent is waiting for the user. Call list_pending_tool_requests, answer, then call " + wait + "."
	case a.Queued:
		return "A message is queued behind the running turn. Do not send it again. Call " + wait + "."
	case !a.Done:
		return "The agent is still working. Do not send the message again. Call " + wait + "."
	case a.Outcome == "not_run":
		return "The message did not run: it was taken out of the queue, or never reached Kanna. To run it, send it again with a new idempotencyKey."
	case a.Outcome == "failed":
		return "The turn failed. Tell the user what error or activity says; send a new message only if they want another try."
	case a.Outcome == "cancelled":
		return "The turn was cancelled. There is nothing more to wait for."
	}
	return fmt.Sprintf("The work is done, and assistantText has what the agent said. To go on, call send_message with chatId %q.", a.ChatID)
}
