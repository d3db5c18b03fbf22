package kanna_test

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestARestartEndsAWaitAndLosesNoReply(t *testing.T) {
	k := anyKanna(t)
	p := k.NewProject()
	s := harness.Start(t, harness.Options{Config: k.Config()})
	for _, revision := range []string{harness.Revision2025, harness.Revision2026} {
		hold, release := kannatest.Hold(t)
		pid := s.Pid()
		stop := sync.OnceFunc(func() { _ = syscall.Kill(pid, syscall.SIGTERM) }) // the answer below shows that it came
		session := s.Connect(harness.Client{Revision: revision, Options: &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { stop() },
		}})
		params := &mcp.CallToolParams{Name: "send_message", Arguments: args{"projectId": p.ID, "content": hold, "timeoutSeconds": 600}}
		params.SetProgressToken("turn")
		result, err := session.CallTool(t.Context(), params)
		if err != nil {
			t.Fatal(err)
		}
		answer := kannatest.Parse(harness.Text(result))
		if answer.Text("done") != "false" || !strings.Contains(answer.Text("next"), "Postern is restarting") {
			t.Fatalf("%s: the answer is %s", revision, answer)
		}
		if code := s.Wait(); code != 0 {
			t.Errorf("%s: Postern exited with %d", revision, code)
		}

		release()
		s.Start()
		chatID := answer.Text("chatId")
		rest := call(t, s.Connect(harness.Client{Revision: revision}), "wait_for_chat", args{"chatId": chatID, "cursor": answer.Get("cursor")})
		expect(t, "the reply", rest.Text("assistantText"), kannatest.Reply)
		if prompts := k.Prompts(chatID); len(prompts) != 1 {
			t.Errorf("%s: the chat has the prompts %q", revision, prompts)
		}
	}
}
