// Package kanna_test runs the built binary in front of Kanna.
package kanna_test

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestMain(m *testing.M) { harness.Main(m) }

type args = kannatest.Object

// anyKanna runs the test beside others, unless they all share a real Kanna.
func anyKanna(t *testing.T) *kannatest.Kanna {
	k := kannatest.Any(t)
	if !k.Real {
		t.Parallel()
	}
	return k
}

func call(t *testing.T, session *mcp.ClientSession, tool string, arguments args) kannatest.Value {
	t.Helper()
	result := harness.Call(t, session, tool, arguments)
	if result.IsError {
		t.Fatalf("%s %v: %s", tool, arguments, harness.Text(result))
	}
	return kannatest.Parse(harness.Text(result))
}

func command(name string, params args) args {
	if params == nil {
		return args{"type": name}
	}
	return args{"type": name, "params": params}
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func lastCall(s *harness.Server, tool string) (found harness.Event) {
	for _, event := range s.Audit("call") {
		if event.Text("tool") == tool {
			found = event
		}
	}
	return found
}

func TestATurnInEachEra(t *testing.T) {
	k := anyKanna(t)
	p := k.NewProject()
	s := harness.Start(t, harness.Options{Config: k.Config("attribute: true")})
	for _, revision := range harness.Revisions {
		hold, release := kannatest.Hold(t)
		session := s.Connect(harness.Client{Revision: revision, Token: s.Token("laptop-" + revision), Options: &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { release() },
		}})
		if instructions := session.InitializeResult().Instructions; !strings.Contains(instructions, "wait_for_chat") {
			t.Errorf("%s: the instructions are %q", revision, instructions)
		}
		params := &mcp.CallToolParams{Name: "send_message", Arguments: args{"projectId": p.ID, "content": hold, "timeoutSeconds": 600}}
		params.SetProgressToken("turn")
		result, err := session.CallTool(t.Context(), params)
		if err != nil {
			t.Fatal(err)
		}
		answer := kannatest.Parse(harness.Text(result))
		expect(t, "the reply", answer.Text("assistantText"), kannatest.Reply)
		if result.Meta["postern/report"] != nil {
			t.Error("the adapter's report reached the client")
		}

		chatID, record := answer.Text("chatId"), lastCall(s, "send_message")
		expect(t, "the action", record.Text("action"), "chat.send")
		expect(t, "refs", record.Text("refs"), `{"chatId":"`+chatID+`","projectId":"`+p.ID+`"}`)
		if prompt := k.Prompts(chatID)[0]; !strings.Contains(prompt, "via MCP") || !strings.Contains(prompt, "laptop-"+revision) || !strings.Contains(prompt, record.Text("call_id")) {
			t.Errorf("Kanna was given %q for the call %v", prompt, record)
		}

		long := args{"chatId": chatID, "timeoutSeconds": 600}
		clamped := map[string]string{harness.Revision2026: "100"}
		expect(t, revision+": a silent wait's clamp", call(t, session, "wait_for_chat", long).Text("timeoutClamp.appliedSeconds"), clamped[revision])
		resource, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "kanna://chats/" + chatID})
		if err != nil || !strings.Contains(resource.Contents[0].Text, kannatest.Reply) {
			t.Errorf("%s: reading the chat as a resource: %v, %v", revision, resource, err)
		}
	}
}

func TestARepeatIsKnownAfterACrash(t *testing.T) {
	k := anyKanna(t)
	p := k.NewProject()
	s := harness.Start(t, harness.Options{Config: k.Config()})
	send := args{"projectId": p.ID, "content": "Deploy", "idempotencyKey": "deploy-1"}
	chatID := call(t, s.Connect(harness.Client{}), "send_message", send).Text("chatId")
	expect(t, "the first outcome", lastCall(s, "send_message").Text("outcome"), "ok")
	s.Kill()
	s.Start()

	session := s.Connect(harness.Client{Revision: harness.Revision2025})
	again := call(t, session, "send_message", send)
	expect(t, "duplicate", again.Text("duplicate"), "true")
	expect(t, "the chat", again.Text("chatId"), chatID)
	expect(t, "the outcome", lastCall(s, "send_message").Text("outcome"), "duplicate")
	expect(t, "a second chat", call(t, session, "list_chats", args{"projectId": p.ID}).Text("chats.1"), "")
	expect(t, "the prompts", strings.Join(k.Prompts(chatID), "|"), "Deploy")

	other := s.Connect(harness.Client{Token: s.Token("other")})
	expect(t, "duplicate, for another caller", call(t, other, "send_message", send).Text("duplicate"), "")
}

func TestAKannaThatCannotBeUsedSaysWhy(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	p := k.NewProject()
	k.Stop()
	wrong := *k.Kanna
	wrong.Password = "not-the-password"
	s := harness.Start(t, harness.Options{Config: wrong.Config()})
	session := s.Connect(harness.Client{})
	fails := func(cause string) {
		t.Helper()
		// The second needs a look-up first.
		for tool, arguments := range map[string]args{"ping": {}, "read_project_file": {"projectId": p.ID, "path": "README.md"}} {
			if result := harness.Call(t, session, tool, arguments); !result.IsError || !strings.Contains(harness.Text(result), cause) {
				t.Errorf("%s: got %q, want %q", tool, harness.Text(result), cause)
			}
		}
	}
	fails("cannot reach Kanna at " + k.URL)
	k.Resume()
	fails("wrong password for Kanna")
	if strings.Contains(s.Log(), wrong.Password) {
		t.Error("the password is in the log")
	}
	s.WriteConfig(k.Config())
	s.Reload()
	expect(t, "ping", call(t, session, "ping", nil).Text("ok"), "true")
}

func TestClientsThatShareThePasswordHaveTheirOwnKeys(t *testing.T) {
	k := anyKanna(t)
	chatID := k.NewProject().NewChat()
	s := harness.Start(t, harness.Options{Config: k.Config()})
	for _, client := range []harness.Client{{Name: "a"}, {Name: "b"}, {Name: "c", Revision: "2025-11-25"}, {Name: "d", Revision: "2025-11-25"}} {
		message := args{"chatId": chatID, "content": client.Name, "idempotencyKey": "1"}
		expect(t, "the first call's duplicate", call(t, s.Connect(client), "send_message", message).Text("duplicate"), "")
		expect(t, "the repeat's duplicate", call(t, s.Connect(client), "send_message", message).Text("duplicate"), "true")
	}
	expect(t, "the prompts", strings.Join(k.Prompts(chatID), ""), "abcd")
}
