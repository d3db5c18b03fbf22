package inbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const sendingPoll = 50 * time.Millisecond

type inboundEvent struct {
	Source  string   `json:"source"`
	Thread  string   `json:"thread"`
	Sender  string   `json:"sender"`
	Outcome string   `json:"outcome"` // "ok" or "denied"
	Rules   []string `json:"rules"`
	Policy  string   `json:"policy"`
}

// FiredRules is for whoever keeps the time at which each rule last fired.
func (e inboundEvent) FiredRules() []string { return e.Rules }

// Take implements [source.Sink]. An item on which policy cannot decide is left
// unseen, to come again with the next read, and holds up none of the others.
func (w *worker) Take(ctx context.Context, batch source.Batch) error {
	seen, err := w.Seen(ctx, batch.Items)
	if err != nil {
		return err
	}
	intake := store.Intake{Source: w.name, Holder: w.parts.Holder, ForgetKeys: batch.KeysReused}
	if batch.KeysReused {
		clear(seen)
	}
	var undecided error
	for _, item := range batch.Items {
		stale, known := seen[item.Key]
		if !known {
			admitted, err := w.admit(ctx, &item)
			if err != nil && (item.Key == "" || batch.KeysReused) {
				return err // only the bookmark could tell the others from it
			} else if err != nil {
				undecided = cmp.Or(undecided, err)
				continue
			}
			if admitted {
				content := store.MessageContent{Sender: item.Sender, Text: item.Text, Raw: item.Raw}
				intake.Messages = append(intake.Messages, store.Message{Thread: item.Thread, Received: time.Now(), Content: content})
			}
		}
		if item.Key != "" && (stale || !known) {
			intake.Keys, seen[item.Key] = append(intake.Keys, item.Key), false
		}
	}
	if intake.Bookmark = w.bookmark; undecided == nil {
		if intake.Bookmark, err = json.Marshal(batch.Next); err != nil {
			return err
		}
		intake.Gap = store.Gap{Text: batch.Gap, Found: time.Now()}
	}
	if len(intake.Messages)+len(intake.Keys) > 0 || !bytes.Equal(intake.Bookmark, w.bookmark) {
		if err := w.parts.Store.FileMessages(ctx, intake); err != nil {
			return err
		}
		w.bookmark = intake.Bookmark
	}
	if len(intake.Messages) > 0 {
		signal(w.due)
	}
	if intake.Gap.Text != "" {
		w.announceGap(intake.Gap.Text)
	}
	return undecided
}

// Seen implements [source.Sink]. It first waits for the replies that are on their way: the app may list one before it has told us its id.
func (w *worker) Seen(ctx context.Context, items []source.Item) (map[string]bool, error) {
	began := time.Now()
	for len(items) > 0 && w.entry.Reply != nil && w.entry.Reply.IDPath != "" {
		sending, err := w.parts.Store.RepliesIn(ctx, w.name, store.ReplySending)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(sending, func(r store.Reply) bool { return !r.Progress.Since.After(began) && !abandoned(&r) }) {
			break
		}
		pause(ctx, sendingPoll)
	}
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = item.Key
	}
	return w.parts.Store.SeenKeys(ctx, w.name, keys)
}

func (w *worker) admit(ctx context.Context, item *source.Item) (bool, error) {
	set := w.parts.Policy.Current()
	decision, err := set.Inbound(ctx, &policy.InboundInput{Source: w.name, Thread: item.Thread, Sender: item.Sender, Text: item.Text, Message: item.Raw})
	if err != nil {
		return false, fmt.Errorf("postern.inbound could not decide on a message: %.*s", maxErrorRunes, err)
	}
	event := inboundEvent{w.name, item.Thread, fmt.Sprintf("%.200s", item.Sender), "ok", []string{}, set.Revision()}
	for _, denial := range decision.Denials {
		event.Outcome, event.Rules = "denied", append(event.Rules, denial.Rule)
	}
	return len(decision.Denials) == 0, w.parts.Audit.Append("inbound", event)
}
