package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/chattest"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestEachLevel(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "send_button: true, guardrails: {delay_seconds: 300}")
	app.Say("g7", "An", "hello")
	s.threadShows("g7", "hello")

	s.proposal("g7", "a draft", 1, "draft")
	s.press("g7", "Saved.", "level", "off", "do", "autonomy")
	contains(t, s.propose("g7", "ignored", 1).Text(""), "Proposals for this thread are ignored")
	if page := s.thread("g7").Text(); strings.Contains(page, "ignored ") || !strings.Contains(page, "draft a draft") {
		t.Errorf("the thread shows: %s", page)
	}

	s.press("g7", "Saved.", "level", "auto", "do", "autonomy")
	s.proposal("g7", "to a stranger", 1, "asked", "reply-thread")
	s.press("g7", "Saved.", "level", "auto", "allow_auto", "on", "do", "autonomy")
	s.proposal("g7", "by itself", 1, "scheduled")
	s.press("g7", "Saved.", "level", "approve", "allow_auto", "on", "do", "autonomy")
	s.proposal("g7", "if you agree", 1, "asked")
	if repeat := s.propose("g7", "if you agree", 1); repeat.Text("duplicate") != "true" {
		t.Errorf("a repeat gives %s", repeat)
	}
	if pending := kannatest.Parse(s.MustRun("approvals", "list", "--json")).List(""); len(pending) != 1 || len(app.Sent()) != 0 {
		t.Fatalf("%v wait, and %q were sent", pending, app.Sent())
	}

	// The draft told nobody, and only what waits for a person has a button.
	becomes(t, func() (told []string) {
		for _, a := range hook.all("hold") {
			text, _, _ := strings.Cut(a.Text, "\n")
			told = append(told, fmt.Sprint(a.Title, " ", text, " ", a.Action != nil))
		}
		return told
	}, "Send this reply to An in chats? to a stranger true", "Replying to An in chats in 5m0s unless undone by itself false", "Send this reply to An in chats? if you agree true")
	button := func(n int) string { return strings.TrimPrefix(hook.all("hold")[n].Action.URL, s.URL) }
	for _, press := range []struct {
		method, path string
		status       int
	}{{"GET", button(2), 405}, {"POST", button(2) + "A", 404}, {"POST", button(0), 410}, {"POST", button(2), 200}, {"POST", button(2), 410}} {
		// ntfy's web app presses it from its own page, and reads the status.
		page := map[string]string{"POST": "https://ntfy.example", "GET": s.URL}[press.method]
		if got := s.Do(press.method, press.path, "", "Origin: "+page); got.Status != press.status || got.Header.Get("Access-Control-Allow-Origin") != page {
			t.Errorf("%v gives %d, with %v", press, got.Status, got.Header)
		}
	}
	s.threadShows("g7", "sent if you agree")
	contains(t, s.propose("g7", "if you agree", 1).String(), `"status":"sent"`)
	becomes(t, app.Sent, "g7/1: if you agree")
}

func TestEachGuardrail(t *testing.T) {
	t.Parallel()
	const keys = "autonomy: auto, guardrails: {delay_seconds: 300, auto_threads: [4*]%s}"
	s, app, hook := zalo(t, fmt.Sprintf(keys, ""))
	for _, thread := range []string{"40", "41", "42", "43", "44", "45", "46", "9"} {
		app.Say(thread, "An", "hello")
	}
	s.threadShows("9", "hello")

	s.proposal("9", "hi", 1, "asked", "reply-thread")
	s.proposal("42", "sure", 0.8, "scheduled")
	s.proposal("42", "unsure", 0.79, "asked", "reply-confidence")
	s.proposal("42", strings.Repeat("é", 1000), 1, "scheduled")
	s.proposal("42", strings.Repeat("é", 1001), 1, "asked", "reply-length")
	s.proposal("42", "see example.com", 1, "asked", "reply-link")
	s.threadShows("42", "needs approval", "reply-link The reply has a link.")

	now := time.Now().UTC()
	window := func(from, to time.Duration) string {
		return zaloConfig(app, hook, fmt.Sprintf(keys, fmt.Sprintf(`, links: true, quiet_hours: ["%s-%s"]`, now.Add(from).Format("15:04"), now.Add(to).Format("15:04")))) + "timezone: UTC"
	}
	s.reload(window(-time.Hour, time.Hour))
	s.proposal("42", "late", 1, "asked", "reply-quiet-hours")
	s.reload(window(time.Hour, -time.Hour))
	s.proposal("42", "do see example.com", 1, "scheduled")
	s.proposal("42", "see [this](example.com)", 1, "asked", "reply-markup")
	if sent := app.Sent(); len(sent) != 0 {
		t.Fatalf("%q were sent", sent)
	}

	// Send now counts as the delay's own end does.
	for n := range 20 {
		thread := fmt.Sprint(40 + n/3)
		s.proposal(thread, fmt.Sprint("reply ", n), 1, "scheduled")
		s.decide(thread, "send", "approved")
		harness.Eventually(t, "the send", func() bool { return len(app.Sent()) == n+1 })
		if n == 2 {
			s.proposal(thread, "a fourth", 1, "asked", "reply-per-thread")
		}
	}
	s.proposal("46", "one too many", 1, "asked", "reply-per-day")
	s.decide("46", "send", "approved")
	s.threadShows("46", "sent one too many")
	if slices.ContainsFunc(hook.all("hold"), func(a announcement) bool { return a.Action != nil }) {
		t.Error("there is a Send button, although none was asked for")
	}
}

func TestAfterAPersonsNoAProposalAsksUntilTheNextMessage(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, `autonomy: auto, guardrails: {delay_seconds: 300, auto_threads: ["*"]}`)
	for thread, decline := range map[string]func(){
		"1": func() { s.decide("1", "undo", "Undone") },
		"2": func() { s.decide("2", "discard", "discarded") },
		"3": func() {
			pending := kannatest.Parse(s.MustRun("approvals", "list", "--json")).List("")
			s.MustRun("approvals", "reject", pending[len(pending)-1].Text("id"))
		},
	} {
		app.Say(thread, "An", "hello")
		s.threadShows(thread, "hello")
		s.proposal(thread, "first", 1, "scheduled")
		s.proposal(thread, "in its place", 1, "scheduled")
		decline()
		s.proposal(thread, "reworded", 1, "asked", "reply-declined")
	}
	s.Restart()
	s.threadShows("1", "needs approval", "A person has undone or rejected a reply")
	s.decide("1", "send", "approved")
	becomes(t, app.Sent, "1/0: reworded")

	app.Say("2", "An", "anyone there?")
	s.threadShows("2", "anyone there?")
	s.proposal("2", "here", 1, "scheduled")
	s.proposal("3", "once more", 1, "asked", "reply-declined")
}

func TestTheDelayEndsAsTheThreadThenIs(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, `autonomy: auto, guardrails: {delay_seconds: 10, auto_threads: ["*"]}`)
	for _, thread := range []string{"1", "2", "3", "4"} {
		app.Say(thread, "An", "hello")
		s.threadShows(thread, "hello")
	}
	s.proposal("1", "overtaken", 1, "scheduled")
	s.press("1", "admin replied instead", "text", "my own\r\nwords", "do", "reply")
	s.proposal("2", "lowered", 1, "scheduled")
	s.press("2", "Saved.", "level", "approve", "do", "autonomy")
	proposed := time.Now()
	s.proposal("3", "survives", 1, "scheduled")

	crashed := make(chan struct{})
	app.OnSend(func(context.Context) error { <-crashed; return nil })
	s.proposal("4", "in mid-send", 1, "scheduled")
	s.decide("4", "send", "approved")
	harness.Eventually(t, "the send", func() bool { return slices.Contains(app.Sent(), "4/0: in mid-send") })
	s.Kill()
	close(crashed)
	s.Start()
	s.threadShows("3", "sent survives")
	if waited := time.Since(proposed); waited < 10*time.Second {
		t.Errorf("it was sent after %s", waited)
	}
	s.threadShows("2", "needs approval lowered")
	s.threadShows("4", "unconfirmed in mid-send")
	becomes(t, func() []string { return slices.Sorted(slices.Values(app.Sent())) }, "1/0: my own\nwords", "3/0: survives", "4/0: in mid-send")
}

func TestAReplyIsSentFailedOrUnconfirmedAndNeverTwice(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "")
	app.Say("42", "An", "hello")
	app.Put(`{"id":"x","threadId":"odd","threadType":"channel","senderName":"Chi","text":"news"}`)
	s.threadShows("odd", "news")
	s.press("odd", `{{message.threadType}} is "channel"`, "text", "hi", "do", "reply")
	s.press("42", "The reply is empty", "text", " ", "do", "reply")

	// The app lists the reply, and Postern reads that list, before the app says which id it has.
	reads := func() int {
		return len(slices.DeleteFunc(s.Audit("call"), func(e harness.Event) bool { return e.Text("method") != "resources/read" }))
	}
	before, answer := reads(), make(chan struct{})
	app.OnSend(func(context.Context) error { <-answer; return nil })
	form := s.thread("42")
	var posts sync.WaitGroup
	for range 5 {
		posts.Go(func() { form.Submit("text", "once", "do", "reply") })
	}
	harness.Eventually(t, "a read during the send", func() bool { return len(app.Sent()) > 0 && reads() > before })
	close(answer)
	posts.Wait()
	app.Say("42", "An", "thanks")
	becomes(t, func() []string { return hook.messages("chats") }, "hello", "news", "thanks")
	s.threadShows("42", "sent once")

	app.OnSend(func(context.Context) error { return errors.New("Error: banned") })
	s.press("42", "marked failed. Error: banned", "text", "refused", "do", "reply")
	app.OnSend(func(context.Context) error { app.Down(); return nil })
	s.press("42", "marked unconfirmed", "text", "cut off", "do", "reply")
	app.Up()
	s.Restart()
	s.inboxShows("chatslistening")
	becomes(t, app.Sent, "42/0: once", "42/0: refused", "42/0: cut off")
}

func TestAPersonCannotReplyWhilePosternIsOff(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, "")
	app.Say("42", "An", "hello")
	s.threadShows("42", "hello")
	s.proposal("42", "a draft", 1, "draft")
	s.MustRun("off")
	s.press("42", "Postern is off, so nothing was sent", "text", "while off", "do", "reply")
	s.threadShows("42", "draft a draft")
	becomes(t, app.Sent)
	s.MustRun("on")
	s.press("42", "Sent.", "text", "while on", "do", "reply")
	becomes(t, app.Sent, "42/0: while on")
}

func TestClientsCannotSendAroundTheInbox(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, "")
	app.Say("42", "An", "hello")
	s.threadShows("42", "hello")
	client := s.Connect(harness.Client{})
	for _, tool := range []string{"zalo_send_message", "zalo_send_attachment", "zalo_mark_read"} {
		if rule := harness.Refusal(harness.Call(t, client, tool, `{"threadId":"42","text":"direct"}`)); rule != "inbox-only" {
			t.Errorf("%s is refused by %q", tool, rule)
		}
	}
	contains(t, harness.Text(harness.Call(t, client, "zalo_get_messages", nil)), "hello")

	reader := s.Connect(harness.Client{Revision: harness.Revision2025, Token: s.Token("reader", "--scope", "mcp:read")})
	if rule := harness.Refusal(harness.Call(t, reader, "inbox_propose_reply", `{"source":"chats","thread":"42","text":"x","confidence":1}`)); rule != "scope" {
		t.Errorf("a reader's proposal is refused by %q", rule)
	}
	s.proposal("42", "hi", 1, "draft")
	contains(t, harness.Text(harness.Call(t, reader, "inbox_list_threads", nil)), `"thread":"42","sender":"An","preview":"hello"`, `"level":"suggest","reply_waiting":true`)
	contains(t, harness.Text(harness.Call(t, reader, "inbox_read_thread", `{"source":"chats","thread":"42"}`)),
		`"untrusted_message":{"sender":"An","text":"hello"`, `"our_reply":{"text":"hi","state":"waiting"}`)
	contains(t, harness.Text(harness.Call(t, reader, "inbox_read_thread", `{"source":"chats","thread":"4\u0000"}`)), "no such thread")
	becomes(t, app.Sent)

	s.reload("upstreams:\n" + upstream("zalo", app.URL))
	harness.Call(t, client, "zalo_send_message", `{"threadId":"42","text":"direct"}`)
	becomes(t, app.Sent, "42/0: direct")
	harness.Call(t, client, "zalo_mark_read", nil)
	contains(t, harness.Text(harness.Call(t, client, "zalo_get_messages", nil)), `"messages":[]`)
}

func TestLongThreadsAndListsHavePages(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "")
	said := 0
	for _, thread := range []func(int) string{func(int) string { return "42" }, func(n int) string { return fmt.Sprint("t", n) }} {
		for n := range 50 {
			app.Say(thread(n), "An", fmt.Sprint("message ", n, "."))
		}
		said += 50
		harness.Eventually(t, "the messages", func() bool { return len(hook.messages("chats")) == said })
	}
	call := func(tool string, arguments kannatest.Object) kannatest.Value {
		return kannatest.Parse(harness.Text(harness.Call(t, s.agent, tool, arguments)))
	}
	rest := call("inbox_list_threads", kannatest.Object{"offset": call("inbox_list_threads", kannatest.Object{}).Get("next_offset")})
	if len(rest.List("threads")) != 1 || rest.Text("threads.0.thread") != "42" || rest.Text("next_offset") != "" {
		t.Errorf("the second page of threads is %s", rest)
	}
	latest := call("inbox_read_thread", kannatest.Object{"source": "chats", "thread": "42"})
	older := call("inbox_read_thread", kannatest.Object{"source": "chats", "thread": "42", "before": latest.Get("older")})
	contains(t, latest.Text("events.0")+older.Text("events.19"), "message 30.", "message 29.")
	s.inboxShows("Older threads")
	s.threadShows("42", "Older messages", "message 20.")
}

func TestFailedProposalsDoNotBuryOneThatWaits(t *testing.T) {
	t.Parallel()
	app := chattest.Start(t, harness.Revision2025, true)
	s := start(t, zaloConfig(app, newWebhook(t), `autonomy: auto, guardrails: {delay_seconds: 300, auto_threads: ["*"]}`)+"policy: {paths: [policy]}\n",
		"policy/rude.rego", `package postern.request

deny contains {"rule": "rude", "message": "Be polite."} if input.reply.text == "rude"`)
	app.Say("42", "An", "hello")
	s.threadShows("42", "hello")
	s.proposal("42", "buried", 1, "scheduled")
	for range 50 {
		contains(t, s.propose("42", "rude", 1).Text(""), "The reply was not sent")
	}
	contains(t, s.thread("42").Text(), "buried", "Send now")
	s.press("42", "Sent.", "text", "my own", "do", "reply")
	if pending := kannatest.Parse(s.MustRun("approvals", "list", "--json")).List(""); len(pending) != 0 {
		t.Errorf("after a person's reply, %v still waits", pending)
	}
}
