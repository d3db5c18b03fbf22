package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func TestTheThreadThatWaitsIsOnePressAway(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, "autonomy: suggest")
	app.Say("42", "Nguyễn Đức", "Is the BLUE one in stock?")
	app.Say("43", "Chi", "Hello")
	s.threadShows("43", "Hello")
	s.proposal("42", "Yes \u2764\ufe0f", 1, "draft")
	app.OnSend(func(context.Context) error { return errors.New("Error: this account is blocked") })
	s.press("43", "marked failed", "do", "reply", "text", "Good morning")
	app.Say("42", "Nguyễn Đức", "Anyone?")
	for i := range 60 {
		app.Say(fmt.Sprint(100+i), fmt.Sprint("Guest ", i), "Just looking")
	}
	s.threadShows("159", "Just looking")

	for query, want := range map[string]int{
		"view=waiting": 1, "view=failed": 1, "view=other": 50, "from=50": 12, "q=nguyen+DUC+blue": 1, "q=" + url.QueryEscape("đức yes"): 1,
		"q=blue&view=failed": 0, "q=blue+hello": 0, "q=%25": 0, "q=looking&from=50": 10,
	} {
		if got := strings.Count(s.browser.Open(s.URL+"/console/inbox?"+query).HTML, `class="thread"`); got != want {
			t.Errorf("%s lists %d threads, want %d", query, got, want)
		}
	}

	tab := consoletest.Tab(t, s.Server)
	tab.Follow("#to-Inbox")
	contains(t, tab.Text("a.thread"), "Nguyễn Đức", "reply waiting")
	tab.Inspect("inbox-waiting")
	tab.Follow("#view-failed")
	contains(t, tab.Text("a.thread"), "Good morning", "reply failed")
	tab.Follow("#to-Approvals")
	contains(t, tab.Text(".hold .words"), "Yes \u2764\ufe0f")
	tab.Inspect("inbox-draft")
	tab.Follow(".to-thread")
	contains(t, tab.Text("#events"), "BLUE")

	// The draft was written before the last message, and is sent after it.
	app.OnSend(nil)
	tab.FollowLive("button[value=send]")
	contains(t, tab.Text(".reply.sent:last-child"), "Yes")
}

func TestATypedReplyIsKeptUntilItIsSent(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, `autonomy: auto, guardrails: {delay_seconds: 300, auto_threads: ["*"]}`)
	app.Say("42", "An", "Are you open on Sunday?")
	s.threadShows("42", "Sunday")
	s.proposal("42", "No.", 1, "scheduled")
	tab := consoletest.Tab(t, s.Server)
	has := func(want, after string) {
		t.Helper()
		if got := browser.Run(tab, chromedp.Evaluate[string](`document.getElementById('reply-text').value`)); got != want {
			t.Fatalf("after %s, the field has %q", after, got)
		}
	}
	tab.Go(s.threadURL("42"))
	tab.Type("#reply-text", "Until noon.")
	tab.FollowLive("button[value=undo]")
	has("Until noon.", "Undo")
	tab.Follow("button[value=autonomy]")
	has("Until noon.", "Save")
	s.MustRun("off")
	tab.FollowLive("button[value=reply]")
	has("Until noon.", "a refusal")
	s.MustRun("on")

	tab.DropCookies() // the page finds that out by itself
	harness.Eventually(t, "the sign-in page", func() bool { return tab.Holds(`document.readyState === 'complete' && !!window.password`) })
	tab.Type("#password", consoletest.Password)
	tab.Follow("button.primary")
	has("Until noon.", "signing in again")
	tab.FollowLive("button[value=reply]")
	has("", "sending")
	becomes(t, app.Sent, "42/0: Until noon.")
}

func TestMessagesLookAsInAChat(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, "")
	var fetched atomic.Int64
	host := harness.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	attach := func(id, kind, text string) {
		app.Put(fmt.Sprintf(`{"id":%q,"threadId":"42","threadType":"dm","senderName":"An","text":%q,"attachment":{"type":%q,"url":"%s/%[1]s","description":null}}`, id, text, kind, host))
	}
	attach("a.jpg", "chat.photo", host+"/a.jpg")
	attach("b.pdf", "share.file", "The price list")
	app.Say("42", "An", "I \u2764\ufe0f it, 10\u00a0km from pay\u200dpal")
	s.threadShows("42", "from pay")
	tab := consoletest.Tab(t, s.Server)
	tab.Go(s.threadURL("42"))
	contains(t, tab.Text("#events"), "I \u2764\ufe0f it, 10\u00a0km from "+`pay\u200dpal`, "Photo from 127.0.0.1", "share.file", host+"/b.pdf")
	tab.Inspect("inbox-chat")

	// A sender cannot have either Postern or the browser fetch from a private address.
	photo := browser.Run(tab, chromedp.Evaluate[string](`document.querySelector('.photo img').src`))
	contains(t, s.browser.Open(photo).Text(), "not on the public internet")
	harness.Eventually(t, "the page to ask Postern for the photo", func() bool {
		return tab.Holds(`(img => (img.scrollIntoView(), performance.getEntriesByName(img.src)[0]?.responseStatus === 502))(document.querySelector('.photo img'))`)
	})
	if fetched.Load() > 0 {
		t.Error("an attachment was fetched from loopback")
	}
}
