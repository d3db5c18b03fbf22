package inbox_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func TestTheWholeWay(t *testing.T) {
	t.Parallel()
	s := withKanna(t, "autonomy: auto, guardrails: {delay_seconds: 300}")
	tab := consoletest.Tab(t, s.Server)
	s.app.Say("g7", "Bình", "Who brings the projector on Friday?")
	s.app.Say("42", "An", "Are you open on Sunday?")
	becomes(t, s.texts(1), "Are you open on Sunday?")

	tab.Follow(`#navigation a[href="/console/inbox"]`)
	contains(t, tab.Text("a.thread"), "An", "Are you open on Sunday?")
	tab.Follow("a.thread")
	tab.Click("#allow-auto")
	tab.Follow("button[value=autonomy]")

	s.proposal("42", "No, we are closed.", 0.9, "scheduled")
	contains(t, tab.Text(".reply.open"), "No, we are closed.", "sends in ") // it appears without a reload
	tab.Inspect("inbox-thread")
	tab.FollowLive("button[value=undo]")
	contains(t, tab.Text(".reply.cancelled"), "No, we are closed.", "admin undid it.")
	if repeat := s.propose("42", "No, we are closed.", 0.9); repeat.Text("status") != "cancelled" {
		t.Errorf("what was undone comes back as %s", repeat)
	}

	s.app.Say("42", "An", "Hello?")
	becomes(t, s.texts(1), "Are you open on Sunday?", "Hello?")
	s.proposal("42", "Yes, from nine to noon.", 0.95, "scheduled")
	contains(t, s.propose("42", "Yes, from nine to noon.", 0.95).String(), `"duplicate":true`)
	tab.Go(s.threadURL("42"))
	tab.FollowLive("button[value=send]")
	s.threadShows("42", "sent Yes")
	contains(t, tab.Text(".reply.sent"), "Yes, from nine to noon.")
	s.app.Say("42", "An", "Thank you!")
	becomes(t, s.texts(1), "Are you open on Sunday?", "Hello?", "Thank you!")
	becomes(t, s.app.Sent, "42/0: Yes, from nine to noon.")
	becomes(t, func() (states []string) {
		for _, event := range s.Audit("reply") {
			states = append(states, event.Text("by")+" "+event.Text("state"))
		}
		return states
	}, "token:agent waiting", "token:agent cancelled", "token:agent waiting", "token:agent sent")
	if !slices.ContainsFunc(s.Audit("call"), func(e harness.Event) bool {
		return e.Text("tool") == "zalo_send_message" && e.Text("caller") == "source:chats" && e.Text("outcome") == "ok"
	}) {
		t.Error("the audit log lacks the send")
	}
	s.proposal("g7", "I do.", 0.6, "asked", "reply-confidence", "reply-thread")
	tab.Go(s.URL + "/console/inbox")
	tab.Inspect("inbox")
}

func TestWhatGoesWrongShowsOnEveryPage(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, `autonomy: auto, guardrails: {delay_seconds: 300, auto_threads: ["*"]}`)
	tab := consoletest.Tab(t, s.Server)
	inFamily := func(id, sender, text string) {
		app.Put(`{"id":"` + id + `","threadId":"g7","threadType":"group","threadName":"Family","senderName":"` + sender + `","text":"` + text + `"}`)
		s.threadShows("g7", text)
	}
	app.Say("42", "An", "Are you open on Sunday?")
	inFamily("a", "Bình", "Dinner at seven?")
	s.proposal("g7", "Seven is fine.", 1, "scheduled")
	app.Restart()
	inFamily("b", "Chi", "Make it eight.")
	tab.Go(s.threadURL("g7"))
	contains(t, tab.Text("main"), "everyone in group “Family”", "needs approval", "a message that this reply does not answer")
	tab.Inspect("inbox-group")
	tab.Go(s.URL + "/console/approvals")
	contains(t, tab.Text(".hold"), "group “Family” in chats", "does not answer", "Expires")
	tab.Inspect("inbox-hold")

	// Back and Send.
	tab.Go(s.threadURL("42"))
	for range 2 {
		tab.Type("#reply-text", "Yes.")
		tab.FollowLive("button[value=reply]")
	}
	contains(t, tab.Text("main"), "Not sent a second time", "Send it again")
	tab.Inspect("inbox-repeat")
	becomes(t, app.Sent, "42/0: Yes.")
	app.OnSend(func(context.Context) error { return errors.New("Error: this account is blocked") })
	tab.FollowLive("button[value=reply]")
	contains(t, tab.Text("#notice.bad"), "marked failed", "blocked")
	tab.Inspect("inbox-failed")

	tab.Go(s.URL + "/console/inbox")
	contains(t, tab.Text("body"), "reply failed", "Gap, found", "Chi: Make it eight.")
	contains(t, tab.Text("#navigation .count:is(a[aria-current] *)"), "3")
	tab.Inspect("inbox-trouble")
	tab.FollowLive(".gap button")
	tab.FollowLive("a.thread")
	tab.FollowLive("#trouble button")
	contains(t, tab.Text("#navigation .count:is(a[aria-current] *)"), "1")
}

func TestMarkupStaysText(t *testing.T) {
	t.Parallel()
	const markup = `</textarea></title>"'><img class=planted src=x onerror=alert(1)>&amp;`
	const key = " ../?#" + markup
	s, app, _ := zalo(t, "autonomy: approve")
	tab := consoletest.Tab(t, s.Server)
	app.Say(key, markup, markup+"\n\u202eevil")
	app.Put(`{"<img class=planted>":1}`)
	s.threadShows(key, "evil")
	s.proposal(key, markup, 1, "asked")
	inspect := func(name string) {
		t.Helper()
		if browser.Run(tab, chromedp.Evaluate[bool](`!!document.querySelector('.planted')`)) {
			t.Errorf("%s has made markup of a text", name)
		}
		tab.Inspect(name)
	}

	s.inboxShows("chatserror")
	tab.Go(s.URL + "/console/inbox")
	contains(t, tab.Text("#inbox"), "its keys are _cursor, <img class=planted>", markup)
	inspect("inbox-markup")
	tab.Follow("a.thread")
	tab.Follow("a.edit")
	tab.Click("summary")
	contains(t, tab.Text(".message"), markup+"\n"+`\u202eevil`, `"threadType": "dm"`)
	inspect("inbox-thread-markup")
	tab.Type("#reply-text", "!")
	tab.Follow("button[value=reply]")
	if sent := app.Sent(); len(sent) != 1 || len(sent[0]) != len(key+"/0: "+markup+"!") {
		t.Errorf("%q were sent", sent)
	}
	contains(t, tab.Text(".reply.cancelled"), markup)
}
