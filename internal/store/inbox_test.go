package store

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"
)

func intakeOf(received time.Time, threads ...string) Intake {
	in := Intake{Source: "chats", Holder: "a", Bookmark: []byte(`{}`)}
	for _, thread := range threads {
		in.Messages = append(in.Messages, Message{Thread: thread, Received: received, Content: MessageContent{Text: "a\x00b", Raw: []byte("1")}})
	}
	return in
}

func (s *subject) setDelivery(seq int64, state string, began time.Time) {
	valueOf(s.ChangeMessage(s.Context(), "chats", seq, func(m *Message) error { m.State, m.Delivery.Began = state, began; return nil }))
}

func undeliveredMessagesOutlastKeep(s *subject) {
	ctx := s.Context()
	s.keptPerSource = 6
	valueOf(s.LeaseSource(ctx, "chats", "a", noon, noon))
	states := []string{MessagePending, MessageDelivering, MessageHeld, MessageDelivered, MessageUnconfirmed, MessageRejected}
	s.ok(s.FileMessages(ctx, intakeOf(noon, states...)))
	for i, state := range states {
		s.setDelivery(int64(i+1), state, noon)
	}
	keptAfter := func(age time.Duration) (threads []string) {
		s.ok(s.PruneInbox(ctx, "chats", noon.Add(age)))
		for _, thread := range slices.Backward(valueOf(s.Threads(ctx, []string{"chats"}, AllThreads, 0, 10))) {
			threads = append(threads, thread.Key)
		}
		return threads
	}
	s.equal(keptAfter(time.Hour), states[:3])

	s.setDelivery(1, MessageDelivered, noon.Add(2*time.Hour))
	s.equal(keptAfter(time.Hour), states[:3])
	s.equal(keptAfter(3*time.Hour), states[1:3])

	s.ok(s.FileMessages(ctx, intakeOf(noon, "42", "42", "42", "42")))
	s.equal(len(keptAfter(3*time.Hour)), 3)
	err := s.FileMessages(ctx, intakeOf(noon, "42"))
	s.is(err, ErrFull)
	s.equal(fmt.Sprint(err), "the table is full: more than 6 messages would be waiting for delivery; mend the handler")
	s.equal(len(valueOf(s.UndeliveredMessages(ctx, "chats"))), 6)
}

func theInboxIsBounded(s *subject) {
	ctx := s.Context()
	s.keptPerSource = 4
	valueOf(s.LeaseSource(ctx, "chats", "a", noon, noon))
	s.ok(s.FileMessages(ctx, intakeOf(noon, "gone", "chosen", "42")))
	s.is(s.FileMessages(ctx, intakeOf(noon, "42", "42")), ErrFull)
	valueOf(s.ChangeMessage(ctx, "chats", 3, func(m *Message) error { m.State = MessageDelivered; return nil }))
	s.ok(s.FileMessages(ctx, intakeOf(noon.Add(time.Hour), "42", "42")))
	kept := valueOf(s.Messages(ctx, "chats", "42", 100, 10))
	s.equal([]any{len(kept), kept[1].Seq, kept[1].Content.Text}, []any{2, int64(4), "a\x00b"})

	s.ok(s.SetThreadAutonomy(ctx, "chats", "chosen", "", true))
	s.ok(s.SetThreadChat(ctx, "chats", "42", Chat{"kanna", "c1"}))
	s.setDelivery(1, MessageDelivered, noon)
	s.setDelivery(2, MessageDelivered, noon)
	s.ok(s.PruneInbox(ctx, "chats", noon.Add(time.Minute)))
	threads := valueOf(s.Threads(ctx, []string{"chats"}, AllThreads, 0, 10))
	s.equal([]any{len(threads), threads[0].Chat.ID, threads[0].Last.Text, threads[1].AllowAuto, threads[1].Last.Text}, []any{2, "c1", "a\x00b", true, ""})

	// A key that the app still lists is kept for good, and the others for a good while.
	remember := func(keys ...string) {
		s.ok(s.FileMessages(ctx, Intake{Source: "chats", Holder: "a", Keys: keys, Bookmark: []byte("{}")}))
	}
	remember("pinned", "passing")
	for n := range 8 * s.keptPerSource {
		seen := valueOf(s.SeenKeys(ctx, "chats", []string{"pinned", "passing", "never"}))
		if n <= 2*s.keptPerSource {
			s.equal(len(seen), 2)
		}
		if remember(fmt.Sprint(n)); seen["pinned"] {
			remember("pinned")
		}
	}
	s.equal(slices.Collect(maps.Keys(valueOf(s.SeenKeys(ctx, "chats", []string{"pinned", "passing"})))), []string{"pinned"})
}

func aReplyIsAddedAndEndsOnce(s *subject) {
	ctx := s.Context()
	s.keptPerSource = 2
	valueOf(s.LeaseSource(ctx, "chats", "a", noon, noon))
	add := func(in *Store, digest string) error {
		id := rand.Text()
		stored, err := in.AddReply(ctx, Reply{ID: id, Source: "chats", Thread: "42", Digest: digest, Created: noon, State: ReplyWaiting}, func(Reply) bool { return true })
		if err == nil && stored.ID != id {
			return ErrExists
		}
		return err
	}
	end := func(state string) int {
		id := valueOf(s.RepliesIn(ctx, "chats", ReplyWaiting))[0].ID
		return s.race(func(in *Store) error {
			return errorOf(in.ChangeReply(ctx, id, func(r *Reply) error { r.State, r.Progress.Echo = state, state; return nil }))
		})
	}
	s.equal(s.race(func(in *Store) error { return add(in, "d") }), 1)
	s.equal(end(ReplyFailed), 1)
	s.ok(add(s.Store, "d"))
	s.equal(end(ReplySent), 1)
	s.is(add(s.Store, "d"), ErrExists)
	s.equal(len(valueOf(s.SeenKeys(ctx, "chats", []string{ReplySent}))), 1)

	s.ok(add(s.Store, "e"))
	replies := valueOf(s.Replies(ctx, "chats", "42", noon.Add(time.Hour), 10))
	s.equal([]any{len(replies), replies[0].State, replies[1].State}, []any{2, ReplyWaiting, ReplySent})
	s.ok(s.FileMessages(ctx, intakeOf(noon, "42")))
	s.setDelivery(valueOf(s.Thread(ctx, "chats", "42")).Latest, MessageDelivered, noon)
	s.ok(s.PruneInbox(ctx, "chats", noon.Add(time.Hour)))
	s.ok(errorOf(s.Thread(ctx, "chats", "42"))) // without which the waiting reply could never end
	s.equal(len(valueOf(s.Replies(ctx, "chats", "42", noon.Add(time.Hour), 10))), 1)
}
