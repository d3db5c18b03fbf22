package inbox_test

import (
	"slices"
	"strings"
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
	s.reload(strings.Replace(s.config, "delay_seconds: 300", "delay_seconds: 10", 1))
	s.proposal("42", "Yes, from nine to noon.", 0.95, "scheduled")
	contains(t, s.propose("42", "Yes, from nine to noon.", 0.95).String(), `"duplicate":true`)
	s.threadShows("42", "sent Yes")
	tab.Go(s.threadURL("42"))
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
	contains(t, tab.Text("#inbox"), "its keys are <img class=planted>", markup)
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
