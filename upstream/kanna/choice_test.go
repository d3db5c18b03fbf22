package kanna

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

const (
	haiku = "claude-haiku-4-5-20251001"
	opus  = "claude-opus-4-7"
)

func (u *user) setDefaults(claude args) {
	write := func(claude any) {
		u.kanna.Command(commandPatchSettings, args{"patch": args{"providerDefaults": args{"claude": claude}}})
	}
	before := u.kanna.Read("app-settings", nil).Get("providerDefaults.claude")
	u.t.Cleanup(func() { write(before) })
	write(claude)
}

// ranWith checks a chat's latest turn, as Kanna recorded it.
func (u *user) ranWith(chatID, model, planMode string) {
	u.t.Helper()
	chat, ran := u.kanna.Read("chat", args{"chatId": chatID}), ""
	for _, entry := range chat.List("messages") {
		if entry.Text("kind") == kindInit {
			ran = entry.Text("model")
		}
	}
	if planned := chat.Text("runtime.planMode"); ran != model || planned != planMode {
		u.t.Errorf("the turn ran with %s and plan mode %s, want %s and %s", ran, planned, model, planMode)
	}
}

func TestAMessageTakesTheUsersDefaults(t *testing.T) {
	u, p := inProject(t)
	u.setDefaults(args{"model": haiku, "planMode": true})
	u.ranWith(u.call("send_message", args{"projectId": p.ID, "content": "New"}).Text("chatId"), haiku, "true")
	u.ranWith(u.call("send_message", args{"chatId": p.NewChat(), "content": "Empty"}).Text("chatId"), haiku, "true")
	u.ranWith(u.call("send_message", args{"projectId": p.ID, "content": "Given", "model": opus, "planMode": false}).Text("chatId"), opus, "false")
}

func TestAMessageKeepsTheChatsOwnChoice(t *testing.T) {
	u, p := inProject(t)
	u.setDefaults(args{"model": haiku, "planMode": false})
	inUI := args{"projectId": p.ID, "content": "From the UI", "model": opus, "planMode": true, "modelOptions": args{"claude": args{"contextWindow": "1m"}}}
	chatID := u.kanna.Command(commandSend, inUI).Text("chatId")
	u.call("wait_for_chat", args{"chatId": chatID}, "done", "true")
	u.call("send_message", args{"chatId": chatID, "content": "Go on"}, "done", "true")
	u.ranWith(chatID, opus+"[1m]", "true")
}

func TestAQueuedMessageKeepsTheChoiceOfTheOneBefore(t *testing.T) {
	u, p := inProject(t)
	hold, _ := kannatest.Hold(t)
	chatID := u.call("send_message", args{"projectId": p.ID, "content": hold, "model": haiku, "effort": "low", "planMode": true, "wait": false}).Text("chatId")
	u.call("send_message", args{"chatId": chatID, "content": "Second", "wait": false})
	u.call("enqueue_message", args{"chatId": chatID, "content": "Third", "model": opus})
	u.call("enqueue_message", args{"chatId": chatID, "content": "Fourth"})
	u.call("enqueue_message", args{"chatId": chatID, "content": "Fifth", "model": "gpt-5.4"})
	has(t, u.kanna.Read("chat", args{"chatId": chatID}).Get("queuedMessages"),
		"0.model", haiku, "0.modelOptions.claude.reasoningEffort", "low", "0.planMode", "true",
		"2.model", opus, "2.modelOptions.claude.reasoningEffort", "low",
		"3.provider", "codex", "3.modelOptions.codex.reasoningEffort", "high")
	u.call("cancel_chat", args{"chatId": chatID})
}

func TestPlanModeLastsUntilAPlanIsApproved(t *testing.T) {
	u, p := inProject(t)
	chatID := p.NewChat()
	u.setDefaults(args{"planMode": true})
	for _, confirmed := range []bool{false, true} {
		asked := u.call("send_message", args{"chatId": chatID, "content": kannatest.Plan})
		u.ranWith(chatID, opus, "true")
		answer := func(result any) (string, args) {
			if u.kanna.ToolRequests {
				return "answer_tool_request", args{"chatId": chatID, "toolRequestId": asked.Text("pendingToolRequests.0.toolRequestId"), "decision": args{"kind": "answer", "payload": result}}
			}
			return "respond_tool", args{"chatId": chatID, "toolUseId": asked.Text("pendingToolRequests.0.toolUseId"), "result": result}
		}
		// Kanna would take the first and the last for a rejection, and the second for an approval.
		for cause, result := range map[string]any{"want object": `{"confirmed":true}`, "want boolean": args{"confirmed": "false"}, "for a plan": args{"approved": true}} {
			tool, arguments := answer(result)
			u.fails(tool, arguments, cause)
		}
		u.call(answer(args{"confirmed": confirmed}))
		u.call("wait_for_chat", args{"chatId": chatID, "cursor": asked.Get("cursor")}, "done", "true", "assistantText", kannatest.Reply)
	}
	u.call("send_message", args{"chatId": chatID, "content": "Go on"}, "done", "true")
	u.ranWith(chatID, opus, "false")
}

func TestAMistypedFolderIsNotMade(t *testing.T) {
	u, p := inProject(t)
	p.Write("web app/README.md", "")
	mistyped := args{"localPath": filepath.Join(p.Dir, "wbe app")}
	u.fails("open_project", mistyped, "Folder not found")
	u.fails("kanna_command", args{"type": "project.open", "params": mistyped}, "create_project")
	u.fails("open_project", args{"localPath": "~/no-such-folder"}, "Folder not found")
	if _, err := os.Stat(filepath.Join(p.Dir, "wbe app")); err == nil {
		t.Error("the folder was made")
	}
	id := u.call("open_project", args{"localPath": filepath.Join(p.Dir, "web app")}).Text("projectId")
	u.command("project.remove", args{"projectId": id})
}
