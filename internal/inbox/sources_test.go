package inbox_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/inbox"
)

var waysToRead = map[string]string{
	"subscribed": "",
	"polled":     polled,
	// As an app whose messages have no numbers of their own.
	"polled without numbers": polled + ", paths: {sequence: none}",
}

func TestNothingIsLostWhenTheAppCountsFromZeroAgain(t *testing.T) {
	for name, keys := range waysToRead {
		for size, after := range map[string]int{"fewer": 10, "as many": 100, "more": 130} {
			t.Run(name+", then "+size, func(t *testing.T) {
				inWorld(t, func(w *world) {
					said := w.burst("before ", 100, 3)
					w.serve(chats(keys)).stop()
					w.app.Restart()
					said = append(said, w.burst("after ", after, 3)...)
					w.serve(chats(keys))
					w.equal(w.delivered(), said...)
					w.contains(w.status().Gap.Text, "started counting again")
					w.equal(w.titles("trouble"), "Messages of chats may be missing")
				})
			})
		}
	}
}

func TestAnAppRestartsBetweenTwoPolls(t *testing.T) {
	inWorld(t, func(w *world) {
		said := w.burst("first ", 30, 1)
		w.serve(chats(polled))
		w.app.Restart()
		w.pass(5 * time.Minute) // a poll finds it empty
		said = append(said, w.burst("second ", 5, 1)...)
		w.pass(5 * time.Minute)
		w.equal(w.delivered(), said...)
		w.needsAPerson(1)
		must(0, w.Dismiss(w.Context(), "chats", "", "admin"))
		w.needsAPerson(0)
	})
}

func TestAnAppThatReusesItsIdsAfterARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		said := w.burst("first ", 30, 1)
		config := chats(polled + ", paths: {key: _cursor}")
		w.serve(config).stop()
		w.app.Restart()
		said = append(said, w.burst("second ", 40, 1)...)
		w.serve(config)
		w.equal(w.delivered(), said...)
	})
}

func TestABurstComesInWholeAndInOrder(t *testing.T) {
	for name, keys := range waysToRead {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				said := w.burst("early ", 3, 1)
				w.serve(chats(keys)).stop()
				said = append(said, w.burst("burst ", 260, 4)...)
				w.serve(chats(keys))
				w.equal(w.delivered(), said...)
				w.needsAPerson(0)

				// The last message is deleted, which is no restart.
				w.app.Drop(260, 263)
				asked := len(w.app.Cursors())
				w.say("1", "later")
				w.pass(5 * time.Minute)
				w.equal(w.delivered(), append(said, "later")...)
				w.needsAPerson(0)
				if more := w.app.Cursors()[asked:]; len(more) > 4 || name == "subscribed" && len(more) > 0 {
					w.Errorf("one more message took calls with the cursors %v", more)
				}
			})
		})
	}
}

func TestWhatTheAppHasDroppedIsShownAsAGap(t *testing.T) {
	inWorld(t, func(w *world) {
		said := w.burst("early ", 3, 1)
		w.serve(chats("")).stop()
		said = append(said, w.burst("burst ", 100, 1)[17:]...)
		w.app.Drop(1, 20)
		w.serve(chats(""))
		w.equal(w.delivered(), said...)
		w.say("1", "the gap stays")
		w.contains(w.status().Gap.Text, "17 of its messages never came in")
		w.equal(w.titles("trouble"), "Messages of chats may be missing")
	})
}

func TestAFailedCatchUpIsShownAndTriedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		said := w.burst("burst ", 60, 1)
		w.serve(chats("") + "policy: {settings: {tools: [{deny: [zalo_get_messages]}]}}\n")
		w.equal(w.delivered(), said[10:]...)
		w.contains(w.status().State+" "+w.status().Error, "retrying", "zalo_get_messages failed to fetch them")
		w.reload(chats(""))
		w.pass(time.Minute)
		w.equal(w.delivered(), slices.Concat(said[10:], said[:10])...)
		w.needsAPerson(0)
	})
}

func renamed(config string) string { return strings.Replace(config, "chats:", "family:", 1) }

func TestARenamedSourceKeepsEverything(t *testing.T) {
	for name, rename := range map[string]func(w *world, config string){
		"on a reload": func(w *world, config string) { w.reload(renamed(config)) },
		"at a restart, with its upstream": func(w *world, config string) {
			w.stop()
			w.serve(strings.Replace(renamed(config), "upstream: zalo", "upstream: phone", 1) + "upstreams: {phone: {type: mcp, command: [zalo]}}")
		},
		"on one replica after the other": func(w *world, config string) {
			old := w.node
			w.serveAs("other", renamed(config))
			w.pass(time.Minute)
			old.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.serve(chats(""))
				w.say("42", "old")
				w.propose("42", "a draft", "draft")
				must(0, w.SetAutonomy(w.Context(), "chats", "42", "", true, "admin"))
				rename(w, chats(""))
				w.pass(time.Minute)
				w.say("7", "new")
				w.equal(w.delivered(), "old", "new")
				if w.decide("42", approval.Approved); w.source != "family" || !w.thread("42").AllowAuto {
					w.Errorf("the thread is %+v", w.thread("42").Thread)
				}
				w.equal(w.app.Sent(), "42/0: a draft")
			})
		})
	}
}

func TestAnotherAppInheritsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve(chats(""))
		w.say("42", "old")
		w.app.Restart()
		w.reload("sources: {work: {upstream: other, preset: zalo, action: notify}}\nupstreams: {other: {type: mcp, command: [zalo, --account, work]}}")
		if threads, _, err := w.Threads(w.Context(), inbox.ThreadQuery{}, 0, 10); err != nil || len(threads) > 0 {
			w.Errorf("the threads are %v (%v)", threads, err)
		}
	})
}

func TestARemovedSourceCanComeBackForAMonth(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve(chats(""))
		w.say("42", "old")
		w.propose("42", "a draft", "draft")
		away := func(days time.Duration) {
			w.reload("")
			w.stop()
			time.Sleep(days * 24 * time.Hour)
			w.serve("")
			w.reload(chats(""))
		}
		away(29)
		w.equal(w.delivered(), "old")
		if w.equal(w.replies("42"), "a draft cancelled"); len(w.pending()) > 0 {
			w.Error("its draft still waits")
		}
		away(31)
		w.equal(w.delivered(), "old", "old")
	})
}

func TestEditingAndDisablingASource(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve(chats(""))
		w.locked(func() { w.webhookDown = true })
		w.say("42", "one")
		w.contains(w.status().DeliveryError, "the webhook failed")
		w.needsAPerson(1)
		w.locked(func() { w.webhookDown = false })
		w.pass(time.Minute)
		w.equal(w.delivered(), "one")

		w.reload(chats("disabled: true"))
		w.say("42", "two")
		w.propose("42", "hi", "disabled")
		w.equal(w.delivered(), "one")
		w.reload(chats("paths: {text: senderName}"))
		w.equal(w.delivered(), "one", "An")

		must(0, w.store.SetOff(w.Context(), true))
		w.pass(3 * time.Second)
		w.say("42", "three")
		w.contains(w.status().State+" "+w.status().Error, "disabled `postern off` has stopped it")
		_, _, err := w.Send(w.Context(), "chats", "42", "while off", admin, "")
		w.contains(err.Error(), "Postern is off, so nothing was sent")
		w.equal(append(w.delivered(), w.app.Sent()...), "one", "An")
		must(0, w.store.SetOff(w.Context(), false))
		w.pass(3 * time.Second)
		w.send("42", "while on", "")
		w.equal(append(w.delivered(), w.app.Sent()...), "one", "An", "An", "42/0: while on")
	})
}
