package inbox_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/chattest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

const pollKeys = "poll: {tool: zalo_get_messages, every: 5s, cursor_argument: since, cursor_path: cursor}"

func TestNothingIsLostOrDeliveredTwice(t *testing.T) {
	t.Parallel()
	hook, apps := newWebhook(t), map[string]*chattest.App{}
	upstreams, sources := "upstreams:\n", "sources:\n"
	for _, revision := range harness.Revisions {
		for mode, keys := range map[string]string{"listen": "", "poll": pollKeys} {
			name := mode + revision[:4]
			apps[name] = chattest.Start(t, revision, mode == "listen")
			upstreams += upstream(name, apps[name].URL)
			sources += fmt.Sprintf("  %s: {upstream: %[1]s, preset: zalo, action: notify, %s}\n", name, keys)
		}
	}
	var said []string
	everyApp := func(do func(*chattest.App)) {
		for _, app := range apps {
			do(app)
		}
	}
	say := func(text string) {
		said = append(said, text)
		everyApp(func(app *chattest.App) { app.Say("42", "An", text) })
	}
	arrived := func(names ...string) {
		t.Helper()
		for _, name := range names {
			becomes(t, func() []string { return hook.messages(name) }, said...)
		}
	}
	all := []string{"listen2025", "listen2026", "poll2025", "poll2026"}

	say("before the start")
	s := start(t, upstreams+sources+hook.config())
	arrived(all...)
	s.inboxShows("listen2025listening", "listen2026listening", "poll2025polling", "poll2026polling")
	say("on a notice")
	arrived("listen2025", "listen2026")

	everyApp((*chattest.App).Down)
	say("while the app is away")
	s.inboxShows("listen2025retrying", "listen2026retrying")
	everyApp((*chattest.App).Up)
	arrived(all...)

	s.Stop()
	say("while Postern is stopped")
	everyApp((*chattest.App).Down)
	s.Start()
	s.inboxShows("listen2025retrying", "listen2026retrying", "poll2025retrying", "poll2026retrying", "503")
	s.Kill()
	everyApp((*chattest.App).Up)
	say("after a crash")
	s.Start()
	arrived(all...)
	s.Stop()
	arrived(all...)
	if cursors := apps["poll2025"].Cursors(); cursors[0] != 0 || !slices.Contains(cursors, 3) {
		t.Errorf("the polls began at %v", cursors)
	}
}

func TestAChildIsSharedWithItsSource(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t)
	s := start(t, hook.config()+fmt.Sprintf(`
		upstreams:
		  zalo: {type: mcp, command: [%q, %s], prefix: z_}
		sources:
		  chats: {upstream: zalo, preset: zalo, action: notify}`, os.Args[0], childArgument))
	s.inboxShows("chatslistening")
	harness.Call(t, s.Connect(harness.Client{Revision: harness.Revision2025}), "z_say", `{"Text":"over stdio"}`)
	becomes(t, func() []string { return hook.messages("chats") }, "over stdio")
	s.press("1", "Sent.", "text", "and back", "do", "reply")
}

func TestBadInputStopsOnlyItself(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t)
	app, plain := chattest.Start(t, harness.Revision2026, true), harness.NewApp(t)
	deaf2025, deaf2026 := chattest.Start(t, harness.Revision2025, false), chattest.Start(t, harness.Revision2026, false)
	app.Say("42", "An", "first")
	app.Put(`{"id":"x","text":"of no thread"}`)
	app.Put(`{"id":"y","threadId":"42","senderName":"An","text":"undecidable","amount":"many"}`)
	app.Say("13", "Spam", "blocked")
	app.Say("42", "An", "{{reply.text}} SEKRET-1f ${HOME}")
	config := func(paths string) string {
		return "upstreams:\n" + upstream("zalo", app.URL) + upstream("plain", plain.URL) + upstream("d25", deaf2025.URL) + upstream("d26", deaf2026.URL) + hook.config() + `
		policy: {paths: [policy], settings: {masks: {patterns: ["SEKRET-[0-9a-f]+"]}}}
		sources:
		  chats: {upstream: zalo, preset: zalo, action: notify, guardrails: {blocked_threads: [13]}}
		  typo: {upstream: zalo, preset: zalo, action: notify, ` + pollKeys + `, paths: {` + paths + `}}
		  prose: {upstream: plain, poll: {tool: echo, arguments: {text: "<html>"}}, paths: {items: messages}}
		  whole: {upstream: plain, poll: {tool: echo, arguments: {text: all is well}}}
		  old: {upstream: d25, preset: zalo, action: notify}
		  new: {upstream: d26, preset: zalo, action: notify}`
	}
	const strict = `package postern.inbound

deny contains {"rule": "large", "message": "Too much."} if to_number(input.message.amount) > 100`
	s := start(t, config("items: mesages"), "policy/amount.rego", strict)
	const unsupported = "on d2%d · notify · suggest the server does not support subscriptions"
	s.inboxShows("chatsretrying", "postern.inbound could not decide", "typoerror", `no list at "mesages" (its keys are messages, cursor, hasMore)`,
		"proseerror", "the answer is not JSON", "wholepolling", "olderror", "newerror", fmt.Sprintf(unsupported, 5), fmt.Sprintf(unsupported, 6))
	masked := "{{reply.text}} [postern:redacted] ${HOME}"
	becomes(t, func() []string { return hook.messages("chats") }, "first", masked)
	becomes(t, func() []string { return hook.messages("whole") }, "all is well")

	s.WriteFile("policy/amount.rego", "package postern.inbound")
	s.reload(config(""))
	becomes(t, func() []string { return hook.messages("chats") }, "first", masked, "undecidable")
	becomes(t, func() []string { return hook.messages("typo") }, "first", "undecidable", "blocked", masked)
	s.inboxShows("chatserror", `left out 1 of 5 items: item 2 has nothing at "threadId"`)
	denied := slices.DeleteFunc(s.Audit("inbound"), func(e harness.Event) bool { return e.Text("outcome") != "denied" })
	if len(denied) != 1 || denied[0].Text("rules") != `["blocked-thread"]` || s.thread("13").Status != 404 {
		t.Errorf("the denied messages are %v", denied)
	}
	if page := s.thread("42").HTML; strings.Contains(page, "SEKRET") {
		t.Error("the console shows a secret")
	}
}

func TestCheckNamesTheLineOfAGuardrail(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Config: `upstreams: {zalo: {type: mcp, url: "http://127.0.0.1:1/mcp"}}
		sources:
		  chats:
		    upstream: zalo
		    preset: zalo
		    action: notify
		    guardrails:
		      delay_seconds: 9
		      confidences: 0.5
		      quiet_hours: [10pm-7am]` + consoletest.Auth})
	contains(t, s.Run("check").Stderr,
		"postern.yaml:8: sources.chats.guardrails.delay_seconds: minimum",
		`postern.yaml:9: sources.chats.guardrails.confidences: unknown key; did you mean "confidence"?`,
		"postern.yaml:10: sources.chats.guardrails.quiet_hours.0: \"10pm-7am\" must be a window such as 22:00-07:00")
}

func TestWhatAMaskMakesOfOneMessageSpoilsNoOther(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "")
	texts := []string{
		strings.Repeat("[", 1100), strings.Repeat(`{"a":`, 1100), `{"password":"`, `password: `, `x\`,
		"-----BEGIN RSA PRIVATE KEY-----\nAAAA", "between", "-----END RSA PRIVATE KEY-----", "https://user:", "Authorization: Bearer ",
	}
	app.Put(`{"id":"x","threadId":"42","senderName":"An","text":"half \ud83d"}`)
	for _, text := range texts {
		app.Say("42", "An", text)
	}
	app.Say("42", "An", "the last")
	s.threadShows("42", "between", "the last")
	harness.Eventually(t, "every message", func() bool { return len(hook.messages("chats")) == len(texts)+1 })
}
