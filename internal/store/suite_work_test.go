package store

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

func pinsChangeAsAWhole(s *subject) {
	ctx, pin := s.Context(), Pin{"app", "echo", "old", "new"}
	s.equal(s.race(func(in *Store) error {
		return in.ChangePins(ctx, "app", func(pins []Pin) ([]PinChange, error) {
			if len(pins) > 0 {
				return nil, ErrExists
			}
			return []PinChange{{Pin: pin, Event: "tools_changed"}, {Pin: Pin{Upstream: "app", Tool: "gone"}, Forget: true}}, nil
		})
	}), 1)
	s.equal(valueOf(s.other.Pins(ctx, "")), []Pin{pin})
	s.equal(valueOf(s.UnacceptedTools(ctx)), []string{"app"})
}

func consoleSessionsLapse(s *subject) {
	ctx, admin := s.Context(), Admin{ID: "admin"}
	s.ok(s.AddAdminSession(ctx, "h", admin, noon, noon.Add(time.Hour)))
	s.equal(valueOf(s.other.AdminSession(ctx, "h", noon)), admin)
	s.is(errorOf(s.AdminSession(ctx, "h", noon.Add(time.Hour))), ErrNotFound)
	s.ok(s.other.EndAdminSession(ctx, "h"))
	s.is(errorOf(s.AdminSession(ctx, "h", noon)), ErrNotFound)
}

func (s *subject) count(c Counter) {
	s.Helper()
	counters := []Counter{c}
	s.ok(s.UpdateCounters(s.Context(), counters, func() (bool, error) { counters[0] = c; return true, nil }))
}

func countersAreFoundAndReset(s *subject) {
	ctx, c := s.Context(), Counter{ID: "1", Rule: "Refunds", Subject: "100%", Max: "5", Charges: "0:1"}
	s.count(c)
	s.count(Counter{ID: "2", Rule: "refunds", Subject: "1000", Charges: "0:1"})
	s.equal(valueOf(s.other.FindCounters(ctx, "refunds 100%", noon, 9)), []Counter{c})
	s.equal(valueOf(s.ResetCounter(ctx, "1")), c)
	s.is(errorOf(s.ResetCounter(ctx, "1")), ErrNotFound)
}

func holdsAreJoinedAndChangedOnce(s *subject) {
	ctx := s.Context()
	hold := func(id, key string) HoldRow {
		return HoldRow{ID: id, State: "pending", Key: key, Caller: "ann", Ref: "ref", Created: noon, Due: noon, Details: "{}", Arguments: "{}", SealedCall: "c"}
	}
	var serial atomic.Int32
	s.race(func(in *Store) error {
		return errorOf(in.AddHold(ctx, hold(fmt.Sprint(serial.Add(1)), "k"), 1, NoteFields{}))
	})
	s.is(errorOf(s.AddHold(ctx, hold("over", "k2"), 1, NoteFields{})), ErrTooManyHolds)
	id, version := valueOf(s.HoldByKey(ctx, "k")).ID, valueOf(s.HoldsVersion(ctx))
	s.equal(valueOf(s.other.Hold(ctx, id)), hold(id, "k"))
	s.equal([]any{valueOf(s.OpenHoldIDs(ctx, "pending")), valueOf(s.HoldCallers(ctx))}, []any{[]string{id}, []string{"ann"}})
	s.equal([]int{valueOf(s.CountOpenHolds(ctx, "pending")), len(valueOf(s.OpenHolds(ctx, "pending"))), len(valueOf(s.DueHolds(ctx, noon, "")))}, []int{1, 1, 1})

	s.equal(s.race(func(in *Store) error {
		return errorOf(in.ChangeHold(ctx, id, func(h *HoldRow) (*NoteFields, error) {
			if h.State != "pending" {
				return nil, ErrSpent
			}
			h.State = "running"
			return nil, nil
		}))
	}), 1)
	s.equal(valueOf(s.HoldState(ctx, id)) == "running" && valueOf(s.HoldsVersion(ctx)) != version, true)
	s.ok(s.RenewHold(ctx, id, "running", noon.Add(time.Minute)))
	s.is(s.RenewHold(ctx, id, "pending", noon), ErrSpent)
	s.ok(s.ReplaceHold(ctx, id, func(h *HoldRow) (*NoteFields, error) {
		h.State, h.Ended, h.Unreported = "replaced", noon, true
		return &NoteFields{}, nil
	}, hold("next", ""), NoteFields{}))
	s.equal([]any{valueOf(s.UnreportedHolds(ctx)), valueOf(s.EndedHolds(ctx, 9))[0].Unreported, valueOf(s.HoldByKey(ctx, "k")).ID}, []any{[]string{id}, true, "next"})
	s.ok(errors.Join(s.DeleteHold(ctx, id), s.DeleteHold(ctx, "next")))
	s.equal(len(valueOf(s.HoldsByRef(ctx, "ref", 9))), 1)

	g := s.grant("g", "c", StageActive)
	valueOf(s.writer.ExecContext(ctx, `UPDATE grants SET expires_at = $1`, millis(time.Now().Add(time.Hour))))
	s.equal(valueOf(s.GrantsInUse(ctx, g.Caller, "c", noon)), []string{"g"})
	s.is(errorOf(s.LiveToken(ctx, "none")), ErrNotFound)
}

func aSourceHasOneHolder(s *subject) {
	ctx, later := s.Context(), noon.Add(time.Minute)
	var serial atomic.Int32
	s.equal(s.race(func(in *Store) error {
		held, err := in.LeaseSource(ctx, "chats", fmt.Sprint(serial.Add(1)), noon, later)
		if !held && err == nil {
			err = ErrExists
		}
		return err
	}), 1)
	s.is(s.FileMessages(ctx, Intake{Source: "chats", Holder: "b"}), ErrLeaseLost)
	s.equal(valueOf(s.ForgetSource(ctx, "chats", "b", noon)), false)
	s.equal(valueOf(s.LeaseSource(ctx, "chats", "b", later, later.Add(time.Minute))), true)
	s.ok(errors.Join(s.SetSourceStatus(ctx, "chats", "b", SourceStatus{State: "live"}), s.SetSourceStatus(ctx, "chats", "1", SourceStatus{}), s.ReleaseSource(ctx, "chats", "b")))
	found := valueOf(s.other.Sources(ctx))[0]
	s.equal([]any{found.Status.State, found.LeaseUntil.IsZero()}, []any{"live", true})
	s.equal(valueOf(s.ForgetSource(ctx, "chats", "c", noon)), true)
}

// receive files one message in the thread "t" of the source "chats".
func (s *subject) receive(text string) {
	s.Helper()
	valueOf(s.LeaseSource(s.Context(), "chats", "a", noon, noon))
	s.ok(s.FileMessages(s.Context(), Intake{Source: "chats", Holder: "a", Keys: []string{"k"}, Bookmark: []byte(`{}`),
		Messages: []Message{{Thread: "t", Received: noon, Content: MessageContent{Sender: "Bo", Text: text, Raw: []byte(`{}`)}}}}))
}

func messagesAndRepliesMoveOnce(s *subject) {
	ctx := s.Context()
	s.receive("a\x00b")
	s.equal(valueOf(s.other.SeenKeys(ctx, "chats", []string{"k", "new"})), map[string]bool{"k": false})
	seq := valueOf(s.UndeliveredMessages(ctx, "chats"))[0].Seq
	s.equal(s.race(func(in *Store) error {
		return errorOf(in.ChangeMessage(ctx, "chats", seq, func(m *Message) error {
			if m.State != MessagePending {
				return ErrSpent
			}
			m.State = MessageDelivered
			return nil
		}))
	}), 1)
	s.equal(valueOf(s.Messages(ctx, "chats", "t", 1<<62, 9)), []Message{valueOf(s.Message(ctx, "chats", seq))})

	var serial atomic.Int32
	s.race(func(in *Store) error {
		return errorOf(in.AddReply(ctx, Reply{ID: fmt.Sprint(serial.Add(1)), Source: "chats", Thread: "t", Digest: "d", Created: noon, State: ReplyWaiting}, func(Reply) bool { return true }))
	})
	replies := valueOf(s.RepliesIn(ctx, "chats", ReplyWaiting))
	s.equal(valueOf(s.Replies(ctx, "chats", "t", noon.Add(time.Hour), 9)), []Reply{valueOf(s.Reply(ctx, replies[0].ID))})
	s.ok(errors.Join(s.SetThreadAutonomy(ctx, "chats", "t", "ask", true), s.SetThreadChat(ctx, "chats", "t", Chat{ID: "c"})))
	s.equal([]int{len(valueOf(s.Threads(ctx, []string{"chats"}, WaitingThreads, 0, 9))), len(valueOf(s.Threads(ctx, []string{"other"}, FailedThreads, 0, 9)))}, []int{1, 0})
	thread := valueOf(s.other.Threads(ctx, []string{"chats"}, AllThreads, 0, 9))[0]
	s.equal([]any{thread.Thread, thread.AllowAuto, thread.Chat.ID, thread.Last.Text, thread.Waiting}, []any{valueOf(s.Thread(ctx, "chats", "t")), true, "c", "a\x00b", 1})
	s.equal(s.race(func(in *Store) error {
		return errorOf(in.ChangeReply(ctx, replies[0].ID, func(r *Reply) error {
			r.State, r.Progress.Echo = ReplySent, "echo"
			return nil
		}))
	}), 1)
	s.ok(errors.Join(s.PruneInbox(ctx, "chats", noon.Add(time.Hour)), s.DeleteReply(ctx, "none")))
	s.is(errorOf(s.Message(ctx, "chats", seq)), ErrNotFound)
	s.is(errorOf(s.Reply(ctx, replies[0].ID)), ErrNotFound)
}
