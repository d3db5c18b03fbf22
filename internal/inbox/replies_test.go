package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/store"
)

const pastTheDelay = 35 * time.Second

func TestTheDelayEndsAsTheThreadThenIs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 3, 3)
		w.serve(chats(automatic))
		w.propose("0", "overtaken", "scheduled")
		w.send("0", "my own\r\nwords", "")
		w.propose("1", "lowered", "scheduled")
		must(0, w.SetAutonomy(w.Context(), "chats", "1", "approve", false, "admin"))
		w.propose("2", "survives", "scheduled")
		w.pass(29 * time.Second)
		w.equal(w.app.Sent(), "0/0: my own\nwords")
		w.stop()
		w.serve(chats(automatic))
		w.pass(5 * time.Second)
		w.equal(w.app.Sent(), "0/0: my own\nwords", "2/0: survives")
		w.equal(append(w.replies("0"), w.replies("1")...), "overtaken cancelled", "my own\nwords sent", "lowered waiting")
	})
}

func TestAnAutomaticReplyWaitsIfTheContactWritesAgain(t *testing.T) {
	// The poll is due only after the delay, so the source has to be read on demand, here by another replica.
	for name, keys := range map[string]string{"subscribed": automatic, "polled": automatic + ", " + polled} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.burst("an order ", 2, 2)
				w.serve(chats(keys)).approvals.Drain()
				w.serveAs("other", chats(keys))
				w.propose("0", "confirmed", "scheduled")
				w.propose("1", "confirmed", "scheduled")
				w.say("0", "cancel the order")
				w.pass(pastTheDelay)
				w.equal(w.app.Sent(), "1/0: confirmed")
				w.equal(w.replies("0"), "confirmed waiting reply-outdated")
				w.equal(w.titles("hold")[2:], "Send this reply to An in chats?")
				w.decide("0", approval.Approved)
				w.equal(w.app.Sent(), "1/0: confirmed", "0/0: confirmed")
			})
		})
	}
}

func TestAnAutomaticReplyWaitsIfItsSourceCannotBeRead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.app.Say("42", "An", "an order")
		w.serve(chats(automatic + ", " + polled))
		w.propose("42", "confirmed", "scheduled")
		w.app.RemoveTools("zalo_get_messages")
		w.pass(time.Minute)
		w.equal(append(w.app.Sent(), w.replies("42")...), "confirmed waiting reply-outdated")
	})
}

func TestAMessageThatComesWhileTheAgentThinks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve(strings.Replace(handled, "action:", automatic+", action:", 1))
		answer := func(prompt int) string {
			_, rest, _ := strings.Cut(w.prompts[prompt], `answers "`)
			number, _, _ := strings.Cut(rest, `"`)
			return w.tool("inbox_propose_reply", map[string]any{"source": "chats", "thread": "42", "text": "done", "confidence": 1, "answers": number})
		}
		w.say("42", "an order")
		w.say("42", "cancel it")
		w.contains(answer(0), `"asked"`, "reply-outdated", "has a later message")
		w.contains(answer(1), `"scheduled"`)
		w.pass(pastTheDelay)
		w.equal(w.replies("42"), "done replaced", "done sent")
	})
}

func TestAnApproverWhoHasNotSeenTheLatestMessageIsAskedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("an order ", 2, 2)
		w.serve(chats("autonomy: approve"))
		w.propose("0", "confirmed", "asked")
		w.propose("1", "confirmed", "asked")
		w.burst("cancel ", 2, 2)
		w.pass(time.Second)
		w.decide("1", approval.Approved)                                    // on the thread's page
		must(w.approvals.Approve(w.Context(), w.pending()[0].ID, terminal)) // from a list
		w.pass(time.Second)
		w.equal(append(w.app.Sent(), w.replies("0")...), "1/0: confirmed", "confirmed waiting reply-outdated")
	})
}

func TestAfterAPersonsNoAProposalAsksUntilTheNextMessage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 3, 3)
		w.serve(chats(automatic))
		for n, decline := range []func(){
			func() { w.decide("0", approval.Cancelled) },
			func() { w.decide("1", approval.Rejected) },
			func() { must(w.approvals.Reject(w.Context(), w.pending()[2].ID, terminal)) },
		} {
			w.pass(time.Second)
			w.propose(fmt.Sprint(n), "first", "scheduled")
			w.propose(fmt.Sprint(n), "in its place", "scheduled")
			decline()
			w.propose(fmt.Sprint(n), "in its place", `"duplicate":true`)
			w.propose(fmt.Sprint(n), "reworded", "asked", "reply-declined")
		}
		w.stop()
		w.serve(chats(automatic))
		w.say("1", "anyone there?")
		w.propose("1", "here", "scheduled")
		w.propose("2", "once more", "asked", "reply-declined")
		w.pass(pastTheDelay)
		w.equal(w.app.Sent(), "1/0: here")
	})
}

func TestAutomaticRepliesAreCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 2, 2)
		w.serve(chats(`autonomy: auto, guardrails: {auto_threads: ["*"], per_thread_per_hour: 2, per_day: 3}`))
		w.propose("0", "by its delay", "scheduled")
		w.pass(pastTheDelay)
		w.propose("0", "by Send now", "scheduled")
		w.decide("0", approval.Approved)
		w.propose("0", "a third", "asked", "reply-per-thread")
		w.propose("1", "elsewhere", "scheduled")
		w.pass(pastTheDelay)
		w.propose("1", "one too many", "asked", "reply-per-day")
		w.decide("1", approval.Approved)
		w.equal(w.app.Sent(), "0/0: by its delay", "0/0: by Send now", "1/0: elsewhere", "1/0: one too many")
	})
}

func TestProposalsHaveLimits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 3, 3)
		w.serve(chats("autonomy: approve, guardrails: {proposals_per_thread_per_hour: 2}") +
			"policy: {settings: {max_pending_holds: 1, max_pending_source_holds: 2, inbox: {proposals_per_caller_per_hour: 4}}}\n")
		w.propose("0", "one", "asked")
		w.propose("0", "two", "asked")
		w.propose("0", "flood", "proposals-per-thread")
		w.propose("1", "three", "asked")
		w.propose("2", "no room", "The reply was not sent", "max-pending-holds")
		w.propose("2", "flood", "proposals-per-caller")
		w.send("0", "my own", "")
		if w.equal(w.app.Sent(), "0/0: my own"); len(w.titles("hold")) != 3 {
			w.Errorf("the webhook was told %q", w.titles("hold"))
		}
	})
}

func TestFailedProposalsDoNotBuryOneThatWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.app.Say("42", "An", "hello")
		w.serve(chats("") + "policy: {settings: {max_pending_source_holds: 1}}\n")
		w.propose("42", "buried", "draft")
		for n := range 55 {
			w.propose("42", fmt.Sprint(n), "The reply was not sent")
		}
		if w.send("42", "my own", ""); len(w.pending()) > 0 {
			w.Error("after a person's reply, the draft still waits")
		}
	})
}

func TestRevokingAnAgentCancelsItsProposals(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 2, 2)
		w.serve(chats(`autonomy: auto, guardrails: {auto_threads: ["0"], delay_seconds: 10}`))
		w.propose("0", "scheduled", "scheduled")
		w.propose("1", "asked", "asked")
		w.locked(func() { w.revoked = true })
		w.pass(15 * time.Second)
		w.equal(w.replies("0"), "scheduled cancelled")
		w.pass(pastTheDelay)
		if w.equal(append(w.app.Sent(), w.replies("1")...), "asked cancelled"); len(w.pending()) > 0 {
			w.Error("a hold still waits")
		}
	})
}

func TestTheSameTextGoesTwiceOnlyOnPurpose(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 2, 2)
		w.serve(chats(""))
		twoDevices := func(text, again string) {
			var devices sync.WaitGroup
			for range 2 {
				devices.Go(func() { w.send("0", text, again) })
			}
			devices.Wait()
		}
		twoDevices("yes", "")
		w.say("0", "thanks")
		first, repeat := w.send("0", " yes\r\n", "")
		if w.equal(w.app.Sent(), "0/0: yes"); !repeat {
			w.Error("Back and Send is not called a repeat")
		}
		twoDevices("yes", first.ID)
		w.equal(w.app.Sent(), "0/0: yes", "0/0: yes")
		w.pass(11 * time.Minute)
		w.send("0", "yes", "")
		w.equal(w.app.Sent()[2:])
		w.say("0", "and tomorrow?")
		w.send("0", "yes", "")
		w.equal(w.app.Sent()[2:], "0/0: yes")

		// One device approves a draft, and the other sends it through Edit, before or after it has left.
		w.propose("1", "a draft", "draft")
		w.decide("1", approval.Approved)
		w.send("1", "a draft", "")
		w.propose("1", "another", "draft")
		w.approvals.Drain()
		w.decide("1", approval.Approved)
		w.send("1", "another", "")
		w.serveAs("other", chats(""))
		w.equal(w.app.Sent()[3:], "1/0: a draft", "1/0: another")
	})
}

func TestAGroupIsNeverNamedAfterASender(t *testing.T) {
	inWorld(t, func(w *world) {
		w.app.Say("42", "An", "private")
		w.app.Say("g7", "Binh", "in a group")
		w.app.Put(`{"id":"x","threadId":"g8","threadType":"group","threadName":"Family","senderName":"Chi","text":"named"}`)
		w.serve(chats("autonomy: approve"))
		for _, thread := range []string{"42", "g7", "g8"} {
			w.propose(thread, "hi", "asked")
		}
		w.equal(w.titles("hold"), "Send this reply to An in chats?", "Send this reply to group g7 in chats?", "Send this reply to group “Family” in chats?")
		w.equal(w.titles("message"), "An in chats", "Binh, to group g7, in chats", "Chi, to group “Family”, in chats")
		w.contains(w.tool("inbox_list_threads", map[string]any{}), `"title":"group “Family”"`)

		// Without a kind, nothing shows that a thread is private.
		w.reload(chats("paths: {kind: none}"))
		w.equal([]string{w.thread("42").Title, w.thread("g8").Title}, "thread 42", "thread “Family”")
	})
}

func TestAReplyThatFailsUnwatchedIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("hello ", 3, 3)
		w.app.Say("g0", "An", "hello")
		w.serve(chats(automatic))
		w.app.OnSend(func(context.Context) error { return errors.New("Error: banned") })
		w.propose("g0", "refused", "scheduled")
		w.pass(pastTheDelay)
		must(w.store.AddReply(w.Context(), store.Reply{ // as a server leaves it that dies in mid-send
			ID: "r", Source: "chats", Thread: "1", State: store.ReplySending, Created: time.Now(), Progress: store.ReplyProgress{Since: time.Now()},
		}, nil))
		w.pass(2 * time.Minute)
		w.say("2", "a later message")
		w.equal(w.titles("trouble"), "The reply to group g0 in chats was not sent", "The reply to An in chats may not have been sent")
		threads, _, _ := w.Threads(w.Context(), inbox.ThreadQuery{}, 0, 10)
		w.equal([]string{threads[0].Trouble, threads[1].Trouble, threads[2].Trouble}, "reply failed", "reply unconfirmed", "")
		w.needsAPerson(2)

		w.app.OnSend(nil)
		w.send("g0", "refused", "")
		must(0, w.Dismiss(w.Context(), "chats", "1", "admin"))
		w.needsAPerson(0)
	})
}
