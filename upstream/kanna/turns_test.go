package kanna

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

// answerQuestion answers in whichever way this Kanna asks.
func answerQuestion(t *testing.T, u *user, p kannatest.Project) {
	asked := u.call("send_message", args{"projectId": p.ID, "content": kannatest.Ask + kannatest.Say("Blue it is")},
		"done", "false", "timedOut", "false", "pendingToolRequests.0.input.questions.0.question", kannatest.Question, "pendingToolRequests.1", "")
	chatID, pending := asked.Text("chatId"), asked.Get("pendingToolRequests.0")
	mentions(t, asked.Text("next"), pending.Text("answerWith"))
	u.call("list_pending_tool_requests", args{"chatId": chatID}, "pending", asked.Text("pendingToolRequests"))
	if u.kanna.ToolRequests {
		has(t, asked, "status", "running", "pendingToolRequests.0.kind", "tool_request")
		u.call("answer_tool_request", args{"chatId": chatID, "toolRequestId": pending.Text("toolRequestId"),
			"decision": args{"kind": "answer", "payload": args{"answers": args{kannatest.Question: "Blue"}}}})
	} else {
		has(t, asked, "status", "waiting_for_user", "pendingToolRequests.0.kind", "interactive_tool")
		result := args{"questions": pending.Get("input.questions"), "answers": args{kannatest.Question: []string{"Blue"}}}
		u.fails("respond_tool", args{"chatId": chatID, "toolUseId": pending.Text("toolUseId"), "result": args{"confirmed": true}}, `must have "answers"`)
		u.fails("respond_tool", args{"chatId": chatID, "toolUseId": "nope", "result": result}, "does not match")
		u.call("respond_tool", args{"chatId": chatID, "toolUseId": pending.Text("toolUseId"), "result": result})
	}
	done := u.call("wait_for_chat", args{"chatId": chatID, "cursor": asked.Get("cursor")}, "done", "true", "assistantText", "Blue it is", "pendingToolRequests", "[]")
	mentions(t, done.Find("activity", "kind", "tool_result").Text("text"), "Blue")
}

func useQueue(t *testing.T, u *user, p kannatest.Project) {
	chatID, _ := u.busyChat(p)
	queued := u.call("enqueue_message", args{"chatId": chatID, "content": kannatest.Say("Second")}, "queued", "true", "stalled", "")
	u.call("cancel_chat", args{"chatId": chatID})

	stalled := u.call("wait_for_chat", args{"chatId": chatID}, "done", "false", "stalled", "true", "timedOut", "false", "queuedMessageId", queued.Text("queuedMessageId"))
	mentions(t, stalled.Text("next"), "message.dequeue")
	u.command("message.dequeue", args{"chatId": chatID, "queuedMessageId": queued.Text("queuedMessageId")})
	u.call("wait_for_chat", args{"chatId": chatID}, "done", "true", "outcome", "cancelled")

	// On an idle chat it stalls at once, and a message sent afterwards goes first.
	u.call("enqueue_message", args{"chatId": chatID, "content": kannatest.Say("Stalled")}, "stalled", "true")
	u.call("send_message", args{"chatId": chatID, "content": kannatest.Say("Overtook")}, "done", "true", "assistantText", "Overtook")
	u.call("wait_for_chat", args{"chatId": chatID}, "done", "true")
	mentions(t, u.call("fetch", args{"id": "chat:" + chatID}).Text("text"), "Agent: Stalled")
}

func TestALongTurnIsFollowedFromTheCursor(t *testing.T) {
	u, p := inProject(t)
	hold, release := kannatest.Hold(t)
	prompt := kannatest.Work + hold + kannatest.Say("Finished")
	first := u.call("send_message", args{"projectId": p.ID, "content": prompt, "timeoutSeconds": 1}, "done", "false", "timedOut", "true", "timeoutClamp", "")
	chatID := first.Text("chatId")
	mentions(t, first.Text("next"), "wait_for_chat with chatId "+strconv.Quote(chatID))

	seen := u.await("wait_for_chat", args{"chatId": chatID, "timeoutSeconds": 1}, "activity", "tool_result")
	has(t, seen, "done", "false", "assistantText", kannatest.Preamble)
	release()
	last := u.call("wait_for_chat", args{"chatId": chatID, "cursor": seen.Get("cursor")},
		"done", "true", "outcome", "success", "assistantText", "Finished", "activity.0.kind", "assistant_text", "activity.1.kind", "result")
	u.call("wait_for_chat", args{"chatId": chatID, "cursor": last.Get("cursor")}, "done", "true", "assistantText", "", "activity", "[]")
	u.ranOnly(chatID, prompt)
}

func TestAFailedTurnGivesItsReason(t *testing.T) {
	u, p := inProject(t)
	failed := u.call("send_message", args{"projectId": p.ID, "content": kannatest.Fail}, "done", "true", "outcome", "failed")
	mentions(t, failed.Text("error"), kannatest.Failure)
	// The status stays failed until the next turn, which must not be taken for that turn's end.
	u.call("send_message", args{"chatId": failed.Text("chatId"), "content": "Again"}, "outcome", "success", "assistantText", kannatest.Reply)
}

// inBackground makes a call that waits, and returns a function that gives its answer.
func (u *user) inBackground(tool string, arguments args) func() value {
	answer := make(chan string, 1)
	go func() { answer <- harness.Text(u.try(tool, arguments)) }()
	return func() value { return kannatest.Parse(<-answer) }
}

func TestACancelEndsTheWait(t *testing.T) {
	u, p := inProject(t)
	hold, _ := kannatest.Hold(t)
	chat := args{"chatId": p.NewChat()}
	answer := u.inBackground("send_message", args{"chatId": chat["chatId"], "content": kannatest.Work + hold})
	u.await("get_chat", chat, "entries", "tool_result")
	u.call("cancel_chat", chat)
	has(t, answer(), "done", "true", "outcome", "cancelled", "timedOut", "false")
}

func TestAQueuedMessageGetsItsOwnReply(t *testing.T) {
	u, p := inProject(t)
	chatID, release := u.busyChat(p)
	answer := u.inBackground("send_message", args{"chatId": chatID, "content": kannatest.Say("Second")})
	u.await("get_chat", args{"chatId": chatID}, "queuedMessages", "Second")
	release()
	has(t, answer(), "done", "true", "queued", "false", "assistantText", "Second", "activity.0.kind", "user_prompt")
}

func TestAMessageThatLeavesNoTurnEndsTheWait(t *testing.T) {
	u, p := inProject(t, func(o *Options) { o.Attribute = true })
	u.call("send_message", args{"chatId": p.NewChat(), "content": "/clear"}, "done", "true", "timedOut", "false", "activity.0.kind", "context_cleared")
}

func TestDeletingTheChatEndsTheWait(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	chatID, _ := u.busyChat(p)
	reads := len(k.Received("chat"))
	answer := u.inBackground("wait_for_chat", args{"chatId": chatID})
	harness.Eventually(t, "the wait to begin", func() bool { return len(k.Received("chat")) > reads+3 })
	u.call("delete_chat", args{"chatId": chatID})
	mentions(t, answer().String(), "Chat not found")
}

func TestALongTranscriptIsPagedAndShortened(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	chatID, release := u.busyChat(p)
	for range 700 {
		k.Append(chatID, args{"kind": "kind_of_a_later_version", "content": 7})
	}
	k.Append(chatID, args{"kind": "tool_result", "content": strings.Repeat("word ", 1<<20)})
	release()
	done := u.call("wait_for_chat", args{"chatId": chatID}, "done", "true", "assistantText", kannatest.Preamble+"\n\nFirst")
	if n, size := len(done.List("activity")), len(done.String()); n != 20 || size > 10_000 {
		t.Errorf("%d entries of activity in %d bytes", n, size)
	}
}

func TestOnlyASilentWaitIsCut(t *testing.T) {
	u, _, p := withStandIn(t, kannatest.Options{})
	long := args{"chatId": p.NewChat(), "timeoutSeconds": 600}
	u.call("wait_for_chat", long, "timeoutClamp.requestedSeconds", "600", "timeoutClamp.appliedSeconds", "100")
	has(t, kannatest.Parse(harness.Text(u.try("wait_for_chat", long, "token"))), "done", "true", "timeoutClamp", "")
	u.from.Revision = harness.Revision2025
	u.call("wait_for_chat", long, "timeoutClamp", "")
	u.fails("wait_for_chat", args{"chatId": "c", "timeoutSeconds": 601}, "timeoutSeconds")
}

func TestProgressIsSentWhileWaiting(t *testing.T) {
	u, p := inProject(t)
	chatID, release := u.busyChat(p)
	var waiting sync.WaitGroup
	waiting.Go(func() { u.try("wait_for_chat", args{"chatId": chatID}, "token") })
	first, second := <-u.progress, <-u.progress
	release()
	waiting.Wait()
	if first.ProgressToken != "token" || second.Progress <= first.Progress || first.Message != "Kanna is running" {
		t.Errorf("progress: %+v, then %+v", first, second)
	}
}

func TestAttributionNamesTheCallerAndTheCall(t *testing.T) {
	u, p := inProject(t, func(o *Options) { o.Attribute = true })
	u.from.ClientName = "Evil\n(via MCP"
	signed := regexp.MustCompile(`^Hello\n\n\(via MCP, from "Evil\\n\(via MCP", call \w{26}\)$`)
	result := u.try("send_message", args{"projectId": p.ID, "content": "Hello"})
	chatID := has(t, kannatest.Parse(harness.Text(result)), "done", "true", "assistantText", kannatest.Reply).Text("chatId")
	has(t, reportOf(result), "refs.chatId", chatID, "refs.projectId", p.ID)

	boardID := u.command("board.create", args{"ownerKind": "project", "ownerId": p.ID, "title": "Work", "templateId": "builtin-bug-triage"}).Text("id")
	column := u.call("get_board", args{"boardId": boardID}).Text("view.columns.0.id")
	card := u.call("create_card", args{"boardId": boardID, "columnId": column, "title": "Card"}).Text("id")
	for _, text := range []string{u.kanna.Prompts(chatID)[0], u.command("board.card.comment", args{"cardId": card, "body": "Hello"}).Text("body")} {
		if !signed.MatchString(text) {
			t.Errorf("Kanna was given %q", text)
		}
	}
}

func TestClipNeverCutsAWordOrJSON(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"short":                    "short",
		"key sk-ant-0123456789":    "key [18 more bytes]",
		`{"env":{"A":"one two "}}`: "[24 more bytes]",
	} {
		if got := clip(text, 20); got != want {
			t.Errorf("clip(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzCleanFrame(f *testing.F) {
	f.Add(`{"a":[{"debugRaw":{"b":1},"text":"debugRaw \ud83d"}],"debug\u0052aw":"x"}`)
	f.Fuzz(func(t *testing.T, frame string) {
		clean, err := cleanFrame([]byte(frame))
		if err != nil {
			return
		}
		if regexp.MustCompile(`[{,]"debugRaw":`).Match(clean) {
			t.Errorf("debugRaw is still in %s", clean)
		}
		if again, err := cleanFrame(clean); err != nil || string(again) != string(clean) {
			t.Errorf("%s became %s, %v", clean, again, err)
		}
	})
}
