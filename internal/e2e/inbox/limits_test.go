package inbox_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestASourceHasItsOwnLimitOfWaitingProposals(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "")
	s.reload(zaloConfig(app, hook, "") + "policy: {settings: {max_pending_holds: 1, max_pending_source_holds: 2}}\n")
	for thread := range 3 {
		app.Say(fmt.Sprint(thread), "An", "hello")
	}
	s.threadShows("2", "hello")
	s.proposal("0", "hi", 1, "draft")
	s.proposal("1", "hi", 1, "draft")
	contains(t, s.propose("2", "hi", 1).Text(""), "The reply was not sent", "max-pending-holds")
	becomes(t, app.Sent)
}

func TestProposalsHaveARateLimit(t *testing.T) {
	t.Parallel()
	const keys = "autonomy: approve, guardrails: {proposals_per_thread_per_hour: 2}"
	s, app, hook := zalo(t, keys)
	s.reload(zaloConfig(app, hook, keys) + "policy: {settings: {inbox: {proposals_per_caller_per_hour: 3}}}\n")
	app.Say("1", "An", "hello")
	app.Say("2", "An", "hello")
	s.threadShows("2", "hello")
	refused := func(thread, want string) {
		t.Helper()
		arguments := fmt.Sprintf(`{"source":"chats","thread":%q,"text":"flood","confidence":1}`, thread)
		if rule := harness.Refusal(harness.Call(t, s.agent, "inbox_propose_reply", arguments)); rule != want {
			t.Errorf("a proposal for %s is refused by %q, want %q", thread, rule, want)
		}
	}
	s.proposal("1", "one", 1, "asked")
	s.proposal("1", "two", 1, "asked")
	refused("1", "proposals-per-thread")
	s.proposal("2", "three", 1, "asked")
	refused("2", "proposals-per-caller")
	becomes(t, func() (told []string) {
		for _, a := range hook.all("hold") {
			text, _, _ := strings.Cut(a.Text, "\n")
			told = append(told, text)
		}
		return told
	}, "one", "two", "three")
	s.threadShows("1", "needs approval two")
	s.press("1", "Sent.", "text", "my own", "do", "reply")
	becomes(t, app.Sent, "1/0: my own")
}
