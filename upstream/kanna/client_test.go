package kanna

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func logins(k *kannatest.StandIn) int {
	return strings.Count(strings.Join(k.Requests(), "\n"), "POST /auth/login")
}

func TestOneSignInServesUntilItIsRevoked(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	before, file := logins(k), args{"projectId": p.ID, "path": "README.md"}
	var answers []func() value
	for range 10 {
		answers = append(answers, u.inBackground("read_project_file", file))
	}
	for _, answer := range answers {
		has(t, answer(), "text", "hello\n")
	}
	k.Stop()
	harness.Eventually(t, "an error that names the cause", func() bool { return strings.Contains(harness.Text(u.try("ping", nil)), "cannot reach Kanna at "+k.URL) })
	if n := len(harness.Tools(t, u.session)); n != 51 {
		t.Errorf("%d tools are listed while Kanna is away", n)
	}
	k.Resume()
	u.call("ping", nil)
	if n := logins(k) - before; n != 1 {
		t.Errorf("%d sign-ins, want 1", n)
	}
	k.SignOut()
	u.call("read_project_file", file, "text", "hello\n")
	if n := logins(k) - before; n != 2 {
		t.Errorf("%d sign-ins after a revocation, want 2", n)
	}
}

func TestAWrongPasswordIsNamedAndNotTriedOverAndOver(t *testing.T) {
	u, k, _ := withStandIn(t, kannatest.Options{}, func(o *Options) { o.Password = "not-the-password" })
	before := logins(k)
	for range 3 {
		u.fails("ping", nil, "wrong password for Kanna")
	}
	if n := logins(k) - before; n == 3 {
		t.Errorf("%d attempts to sign in", n)
	}
	connect(t, k.Kanna, func(o *Options) { o.Password = "" }).fails("ping", nil, "asks for a password")
}

func TestAKannaWithoutAPassword(t *testing.T) {
	u, _, _ := withStandIn(t, kannatest.Options{NoPassword: true})
	u.call("ping", nil, "ok", "true")
}

func TestAnotherAppAtTheAddress(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	connect(t, &kannatest.Kanna{URL: other.URL}).fails("ping", nil, "check that url is Kanna's address")
}

func TestACommandThatIsNeverAnsweredMeetsItsDeadline(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{}, func(o *Options) { o.Timeout = 2 * time.Second })
	k.Next("chat.create", kannatest.Ignored)
	u.fails("create_chat", args{"projectId": p.ID}, "no answer from Kanna within 2s")
	u.call("create_chat", args{"projectId": p.ID})
	if n := len(k.Received("chat.create")); n != 2 {
		t.Errorf("Kanna got %d commands, want 2", n)
	}
}

func TestAWaitOutlastsABreak(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	chatID, release := u.busyChat(p)
	reads := len(k.Received("chat"))
	answer := u.inBackground("wait_for_chat", args{"chatId": chatID})
	harness.Eventually(t, "the wait to begin", func() bool { return len(k.Received("chat")) > reads+3 })
	k.Stop()
	release()
	k.Resume()
	has(t, answer(), "done", "true", "outcome", "success")
}

func TestNothingMalformedIsSent(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	chatID := p.NewChat()
	rename := func(params args) args { return args{"type": "chat.rename", "params": params} }
	u.fails("rename_chat", args{"chatId": chatID}, "missing property 'title'")
	u.fails("kanna_command", rename(args{"chatId": chatID, "title": 7}), "/title")
	u.fails("kanna_command", rename(args{"chatId": chatID, "title": "x", "type": "chat.delete"}), "'type' not allowed")
	u.fails("kanna_command", rename(args{"chatId": chatID, "title": strings.Repeat("x", maxFrameOut)}), "over the 15 MiB")
	u.fails("kanna_read", nil, "missing property 'topic'")
	u.fails("kanna_read", args{"topic": args{"type": "chat"}}, "missing property 'chatId'")
	if got := append(k.Received("chat.rename"), k.Received("chat.delete")...); len(got) > 0 {
		t.Errorf("Kanna got %d commands", len(got))
	}
	u.call("rename_chat", args{"chatId": chatID, "title": "x"})
}
