package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/chattest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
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
	}, "Send this reply to group g7 in chats? to a stranger true", "Replying to group g7 in chats in 5m0s unless undone by itself false", "Send this reply to group g7 in chats? if you agree true")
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

func TestARevokedAgentsProposalIsNotSent(t *testing.T) {
	t.Parallel()
	s, app, _ := zalo(t, "")
	app.Say("42", "An", "hello")
	s.threadShows("42", "hello")
	s.proposal("42", "a draft", 1, "draft")
	s.MustRun("token", "revoke", "agent")
	s.Token("agent") // the same name, in other hands
	for _, hold := range kannatest.Parse(s.MustRun("approvals", "list", "--json")).List("") {
		s.Run("approvals", "approve", hold.Text("id")) // unless the inbox has noticed first
	}
	s.threadShows("42", "cancelled a draft", "has been revoked")
	becomes(t, app.Sent)
}

func TestAnAgentFromAnIssuerIsAskedAboutAsItSignedIn(t *testing.T) {
	t.Parallel()
	app, issuer := chattest.Start(t, harness.Revision2025, true), issuertest.New("")
	issuer.URL = harness.Serve(t, issuer)
	s := start(t, zaloConfig(app, newWebhook(t), ""), "policy/login.rego", `package postern.login

deny contains {"rule": "agents", "message": "No."} if {
	input.issuer != ""
	[input.address, input.caller.groups] != ["127.0.0.1", ["agents"]]
}`)
	s.WriteConfig(zaloConfig(app, newWebhook(t), "") + fmt.Sprintf("policy: {paths: [policy]}\nauth: {admin_password: %s, issuers: [{url: %q, audience: postern}]}", consoletest.Password, issuer.URL))
	s.Reload()
	s.agent = s.Connect(harness.Client{Path: "/mcp/inbox", Token: issuer.Token(issuertest.Claims{"aud": "postern", "scope": "mcp:read mcp:write", "groups": []string{"agents"}})})
	app.Say("42", "An", "hello")
	s.threadShows("42", "hello")
	s.proposal("42", "a draft", 1, "draft")
	s.MustRun("approvals", "approve", kannatest.Parse(s.MustRun("approvals", "list", "--json")).Text("0.id"))
	becomes(t, app.Sent, "42/0: a draft")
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
	contains(t, harness.Text(harness.Call(t, reader, "inbox_list_threads", nil)), `"thread":"42","title":"An","sender":"An","preview":"hello"`, `"level":"suggest","reply_waiting":true`)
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
