package kanna_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

// The secrets are stored behind Postern's back, and no client ever asks for the settings.
func TestTheSecretsInTheSettingsAreMaskedEverywhere(t *testing.T) {
	k := anyKanna(t)
	p, other := k.NewProject(), harness.NewApp(t)
	patch := func(servers args) kannatest.Value {
		return k.Command("settings.writeAppSettingsPatch", args{"patch": args{"customMcpServers": servers}})
	}
	for _, server := range customServers(k) {
		id := patch(args{"create": server}).Find("customMcpServers", "name", server["name"].(string)).Text("id")
		t.Cleanup(func() { patch(args{"delete": args{"id": id}}) })
		harness.Eventually(t, "Kanna to have tried the server", func() bool {
			return k.Read("app-settings", nil).Find("customMcpServers", "id", id).Text("lastTest.status") == "error"
		})
	}
	store := func(token, key string) {
		k.Command("appSettings.setClaudeAuth", args{"patch": args{"tokens": []args{{"id": "t", "token": token}}}})
		k.Command("settings.writeLlmProvider", args{"provider": "custom", "apiKey": key, "model": "stub", "baseUrl": k.URL})
	}
	t.Cleanup(func() { store("", "") })
	store(planted+"token", planted+"provider")

	s := harness.Start(t, harness.Options{Config: k.Config() + fmt.Sprintf("  other: {type: mcp, url: %q}", other.URL)})
	session := s.Connect(harness.Client{})
	grep := func() string {
		answer := call(t, session, "send_message", args{"projectId": p.ID, "content": kannatest.Grep})
		output := answer.Find("activity", "kind", "tool_result").Text("text")
		shown := k.Read("chat", args{"chatId": answer.Text("chatId")}).Find("messages", "kind", "tool_result").Text("content")
		if n := strings.Count(shown, planted); n < 7 || strings.Count(output, placeholder) != n || strings.Contains(output, planted) {
			t.Errorf("the agent's output %q came back as %q", shown, output)
		}
		return answer.Text("chatId")
	}
	earlier := grep()
	store(planted+"rotated", planted+"another")
	grep()
	if text := call(t, session, "get_chat", args{"chatId": earlier}).String(); strings.Contains(text, planted+"token") {
		t.Errorf("a replaced token is in %s", text)
	}

	p.Write("notes.txt", "in production use "+planted+"rotated")
	expect(t, "a file", call(t, session, "read_project_file", args{"projectId": p.ID, "path": "notes.txt"}).Text("text"), "in production use "+placeholder)
	expect(t, "another upstream's answer", harness.Text(harness.Call(t, session, "echo", args{"text": planted + "header"})), placeholder)
	if records := fmt.Sprint(s.Audit("")) + s.Log(); strings.Contains(records, planted) || !strings.Contains(records, placeholder) {
		t.Errorf("the audit log and the service log are %s", records)
	}
}

func TestAddingATokenKeepsTheOthersAndCountsAsDestructive(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	k.Command("appSettings.setClaudeAuth", args{"patch": args{"tokens": []args{{"id": "a", "token": planted + "stored"}}}})
	s := harness.Start(t, harness.Options{
		Config: k.Config() + `approvals: {wait: 0s}
			policy: {settings: {holds: [{name: ask, risk: destructive, callers: ["token:careful"]}]}}`,
	})
	add, careful := args{"patch": args{"claudeAuth": args{"tokens": []args{{"id": "b", "token": planted + "new"}}}}}, s.Connect(harness.Client{Token: s.Token("careful")})
	refused(t, careful, "patch_app_settings", add, "ask")
	call(t, careful, "patch_app_settings", args{"patch": args{"theme": "dark"}})
	expect(t, "the tokens before", k.Read("app-settings", nil).Text("claudeAuth.tokens.1"), "")

	call(t, s.Connect(harness.Client{}), "patch_app_settings", add)
	tokens := k.Read("app-settings", nil).Get("claudeAuth.tokens")
	expect(t, "the tokens", tokens.Text("0.token")+" "+tokens.Text("1.token"), planted+"stored "+planted+"new")
}
