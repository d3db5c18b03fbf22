package kanna

import (
	"errors"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
	"github.com/postern-mcp/postern/upstream"
)

func TestAKeyReturnsTheOriginalForThirtyMinutes(t *testing.T) {
	u, p := inProject(t)
	send := args{"projectId": p.ID, "content": "Once", "idempotencyKey": "k"}
	chatID := u.call("send_message", send, "done", "true", "duplicate", "").Text("chatId")

	u.sends.change(func() { u.sends.ahead = 29 * time.Minute })
	result := u.try("send_message", send)
	has(t, kannatest.Parse(harness.Text(result)), "duplicate", "true", "chatId", chatID, "assistantText", kannatest.Reply)
	has(t, reportOf(result), "duplicate", "true", "refs.chatId", chatID, "refs.projectId", p.ID)
	u.call("list_chats", args{"projectId": p.ID}, "chats.1", "")
	u.ranOnly(chatID, "Once")

	u.from.Caller = "token:other"
	u.call("send_message", send, "duplicate", "")
	u.from.Caller = "password"
	u.sends.change(func() { u.sends.ahead = 31 * time.Minute })
	u.call("send_message", send, "duplicate", "")
}

func TestAKeyBelongsToOneClientAndOneRequest(t *testing.T) {
	u, p := inProject(t)
	chatID := p.NewChat()
	send := func(content string) args { return args{"chatId": chatID, "content": content, "idempotencyKey": "1"} }
	u.call("send_message", send("First"), "done", "true")
	u.from.ClientID = "client-2"
	u.call("send_message", send("Second"), "done", "true", "duplicate", "")
	u.call("kanna_command", args{"type": "chat.send", "params": args{"content": "Second\n", "chatId": chatID}, "idempotencyKey": "1"}, "duplicate", "true")

	for _, other := range []args{
		send("Third"),
		{"chatId": p.NewChat(), "content": "Second", "idempotencyKey": "1"},
		{"projectId": p.ID, "content": "Second", "idempotencyKey": "1"},
		{"chatId": chatID, "content": "Second", "idempotencyKey": "1", "planMode": true},
	} {
		if result := u.try("send_message", other); !result.IsError || result.Meta[upstream.FailureKey] != string(upstream.KeyReused) {
			t.Errorf("%v gave %s", other, harness.Text(result))
		}
	}
	u.ranOnly(chatID, "First", "Second")

	started := u.call("send_message", args{"projectId": p.ID, "content": "New", "idempotencyKey": "2"}).Text("chatId")
	u.call("send_message", args{"chatId": started, "content": "New", "idempotencyKey": "2"}, "duplicate", "true")
}

func TestTheSameTextWithAnotherFileIsNoRepeat(t *testing.T) {
	u, p := inProject(t)
	chatID, _ := u.busyChat(p)
	for _, name := range []string{"a.txt", "b.txt"} {
		file := u.call("upload_attachment", args{"projectId": p.ID, "fileName": name, "contentBase64": "YQ=="}).Get("attachments")
		u.call("enqueue_message", args{"chatId": chatID, "content": "Review this", "attachments": file}, "duplicate", "")
	}
}

func TestTheSameTextFollowsTheOriginalOnlyWhileItRuns(t *testing.T) {
	u, p := inProject(t)
	hold, release := kannatest.Hold(t)
	chatID := u.call("send_message", args{"projectId": p.ID, "content": hold, "wait": false}).Text("chatId")
	u.call("send_message", args{"projectId": p.ID, "content": hold, "wait": false}, "duplicate", "true", "chatId", chatID)
	u.call("enqueue_message", args{"chatId": chatID, "content": hold}, "duplicate", "true")
	release()
	u.call("wait_for_chat", args{"chatId": chatID}, "done", "true")
	u.ranOnly(chatID, hold)
	u.call("send_message", args{"chatId": chatID, "content": hold}, "duplicate", "", "done", "true")
	u.ranOnly(chatID, hold, hold)
}

func TestEveryWayToSendKnowsARepeat(t *testing.T) {
	u, _, p := withStandIn(t, kannatest.Options{})
	chatID, _ := u.busyChat(p)
	for _, key := range []string{"", "key"} {
		message := args{"chatId": chatID, "content": "Queued " + key}
		typed := args{"chatId": chatID, "content": message["content"]}
		send, enqueue := args{"type": "chat.send", "params": message}, args{"type": "message.enqueue", "params": message}
		if key != "" {
			typed["idempotencyKey"], send["idempotencyKey"], enqueue["idempotencyKey"] = key, key, key
		}
		id := u.call("kanna_command", send, "queued", "true", "duplicate", "").Text("queuedMessageId")
		u.call("kanna_command", send, "duplicate", "true", "queuedMessageId", id)
		u.call("kanna_command", enqueue, "duplicate", "true", "queuedMessageId", id)
		u.call("enqueue_message", typed, "duplicate", "true", "queuedMessageId", id)
	}
	u.from.ClientID = "client-2"
	u.call("enqueue_message", args{"chatId": chatID, "content": "Queued "}, "duplicate", "")
	u.call("get_chat", args{"chatId": chatID}, "queuedMessages.2.content", "Queued ", "queuedMessages.3", "")
	u.fails("kanna_command", args{"type": "system.ping", "idempotencyKey": "key"}, "cannot guard system.ping")
}

func TestALaterTurnIsNotTakenForTheOriginal(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	hold, _ := kannatest.Hold(t)
	chatID := p.NewChat()
	clearing, cutOff := args{"chatId": chatID, "content": "/clear", "wait": false}, args{"chatId": chatID, "content": hold, "wait": false}
	u.call("send_message", clearing)
	u.call("send_message", cutOff)
	u.call("send_message", clearing, "duplicate", "", "queued", "true")
	u.call("send_message", clearing, "duplicate", "true")

	k.Append(chatID, args{"kind": "user_prompt", "content": "Sent after a restart of Kanna"})
	u.call("send_message", cutOff, "duplicate", "", "queued", "true")
}

func TestRacingRepeatsSendOnce(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	var answers []func() value
	for range 10 {
		answers = append(answers, u.inBackground("send_message", args{"projectId": p.ID, "content": "Race", "idempotencyKey": "k"}))
	}
	for _, answer := range answers {
		has(t, answer(), "assistantText", kannatest.Reply)
	}
	if n := len(k.Received("chat.send")); n != 1 {
		t.Errorf("Kanna got %d messages", n)
	}
}

func TestASendIsNeverRepeatedAfterALostConnection(t *testing.T) {
	for name, test := range map[string]struct {
		fault   kannatest.Fault
		newChat bool
		outcome string
	}{
		"it ran":               {kannatest.LostAfter, false, "success"},
		"it ran in a new chat": {kannatest.LostAfter, true, "success"},
		"it never arrived":     {kannatest.LostBefore, false, "not_run"},
	} {
		t.Run(name, func(t *testing.T) {
			u, k, p := withStandIn(t, kannatest.Options{})
			send := args{"projectId": p.ID, "content": "Deploy", "idempotencyKey": "k"}
			if !test.newChat {
				send["chatId"] = p.NewChat()
			}
			k.Next("chat.send", test.fault)
			u.fails("send_message", send, "may or may not have run")
			u.call("send_message", send, "duplicate", "true", "done", "true", "outcome", test.outcome)
			if n := len(k.Received("chat.send")); n != 1 {
				t.Errorf("Kanna got %d messages", n)
			}
		})
	}
}

func TestAFailedSendHasACode(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	failsAs := func(send args, want upstream.Failure) {
		t.Helper()
		result := u.try("send_message", send)
		if got, _ := result.Meta[upstream.FailureKey].(string); !result.IsError || got != string(want) {
			t.Errorf("%q has the code %q, want %q", harness.Text(result), got, want)
		}
	}
	failsAs(args{"chatId": "nope", "content": "Hi"}, upstream.ChatNotFound)
	failsAs(args{"projectId": "the message was sent", "content": "Hi"}, "")
	send := args{"projectId": p.ID, "content": "Hi", "idempotencyKey": "k"}
	k.Next("chat.send", kannatest.LostBefore)
	failsAs(send, upstream.MayHaveArrived)
	failsAs(send, upstream.NeverArrived)
}

func TestAMessageThatWasNotSentLeavesItsKeyFree(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	u.fails("send_message", args{"chatId": "nope", "content": "Hi", "idempotencyKey": "k"}, "Chat not found")
	u.fails("send_message", args{"projectId": "nope", "content": "Hi", "idempotencyKey": "k"}, "Project not found")
	u.fails("send_message", args{"content": "Hi"}, "give chatId")
	u.fails("send_message", args{"projectId": p.ID, "content": " "}, "content is empty")

	send := args{"projectId": p.ID, "content": "Hi", "idempotencyKey": "k"}
	u.sends.change(func() { u.sends.broken = errors.New("the disk is full") })
	u.fails("send_message", send, "was not sent, since it could not be recorded: the disk is full")
	if got := k.Received("chat.send"); len(got) > 0 {
		t.Errorf("Kanna got %v", got)
	}
	u.sends.change(func() { u.sends.broken = nil })
	u.call("send_message", send, "duplicate", "", "done", "true")
}
