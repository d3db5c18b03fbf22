package kanna_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func refused(t *testing.T, session *mcp.ClientSession, tool string, arguments args, rule string) {
	t.Helper()
	if result := harness.Call(t, session, tool, arguments); harness.Refusal(result) != rule {
		t.Errorf("%s %v: got %q by rule %q, want the rule %s", tool, arguments, harness.Text(result), harness.Refusal(result), rule)
	}
}

func TestWhatIsOffUntilSwitchedOn(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	p := k.NewProject()
	p.Write(".kanna/data/settings.json", "{}")
	elsewhere, chatID := filepath.Join(k.Home, "elsewhere"), p.NewChat()
	stdio := args{"customMcpServers": args{"create": args{"name": "x", "transport": "stdio", "command": "true", "args": []string{}, "env": args{}}}}
	server := k.Command("settings.writeAppSettingsPatch", args{"patch": stdio}).Text("customMcpServers.0.id")
	rename := args{"customMcpServers": args{"update": args{"id": server, "patch": args{"name": "y"}}}}
	attachment := args{
		"id": "a", "kind": "file", "displayName": "a", "absolutePath": elsewhere + "/a", "relativePath": "a", "contentUrl": "", "mimeType": "", "size": 1,
	}
	guarded := []struct {
		rule, tool string
		arguments  args
		reaches    string // the command or topic, if not a file route
	}{
		{"kanna-terminals", "kanna_command", command("terminal.input", args{"terminalId": "t", "data": "id\n"}), "terminal.input"},
		{"kanna-terminals", "kanna_read", args{"topic": args{"type": "terminal", "terminalId": "t"}}, "terminal"},
		{"kanna-process-settings", "patch_app_settings", args{"patch": stdio}, "settings.writeAppSettingsPatch"},
		{"kanna-process-settings", "kanna_command", command("settings.writeAppSettingsPatch", args{"patch": rename}), "settings.writeAppSettingsPatch"},
		{"kanna-project-roots", "send_message", args{"chatId": chatID, "content": "Read it", "attachments": []args{attachment}}, "chat.send"},
		{"kanna-project-roots", "open_project", args{"localPath": "~"}, "project.open"},
		{"kanna-project-roots", "kanna_command", command("project.create", args{"localPath": elsewhere, "title": "t"}), "project.create"},
		{"kanna-private-folder", "read_project_file", args{"projectId": p.ID, "path": ".kanna/data/settings.json"}, ""},
	}
	seen := func(name string) int {
		if name == "" {
			return strings.Count(strings.Join(k.Requests(), " "), "/files/")
		}
		return len(k.Received(name))
	}
	s := harness.Start(t, harness.Options{Config: k.Config()})
	session := s.Connect(harness.Client{})
	for _, g := range guarded {
		before := seen(g.reaches)
		refused(t, session, g.tool, g.arguments, g.rule)
		if seen(g.reaches) != before {
			t.Errorf("%s %v reached Kanna", g.tool, g.arguments)
		}
	}
	expect(t, "the theme", call(t, session, "patch_app_settings", args{"patch": args{"theme": "dark"}}).Text("theme"), "dark")
	expect(t, "a file", call(t, session, "read_project_file", args{"projectId": p.ID, "path": "README.md"}).Text("text"), "hello\n")
	p.Write("sub/README.md", "")
	call(t, session, "open_project", args{"localPath": p.Dir + "/sub"})
	uploaded := call(t, session, "upload_attachment", args{"projectId": p.ID, "fileName": "a.txt", "contentBase64": "YQ=="})
	call(t, session, "send_message", args{"chatId": chatID, "content": "Read this", "attachments": uploaded.Get("attachments")})

	s.WriteConfig(k.Config() + fmt.Sprintf(
		"policy: {settings: {kanna: {terminals: true, process_settings: true, project_roots: [%q, \"~\"], private_folders: []}}}", p.Dir))
	if !s.Reload() {
		t.Fatal("the settings were not taken")
	}
	for _, g := range guarded {
		before := seen(g.reaches)
		if result := harness.Call(t, session, g.tool, g.arguments); harness.Refusal(result) != "" || seen(g.reaches) == before {
			t.Errorf("%s %v did not reach Kanna once switched on: %s", g.tool, g.arguments, harness.Text(result))
		}
	}
}

func TestNoRuleIsDodgedByTheOtherDoor(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	p := k.NewProject()
	chat, private := args{"chatId": p.NewChat()}, p.NewChat()
	s := harness.Start(t, harness.Options{
		Config: k.Config() + "policy: {settings: {tools: [{deny: [delete_chat]}]}}",
		Files: map[string]string{"policy/own.rego": `package postern.request
			deny contains {"rule": "private", "message": "No."} if input.action.arguments.chatId == "` + private + `"`},
	})
	session := s.Connect(harness.Client{})
	refused(t, session, "kanna_command", command("chat.delete", chat), "tools")
	refused(t, session, "kanna_command", command("chat.archive", args{"type": "chat.delete", "chatId": chat["chatId"]}), "kanna-command")
	refused(t, session, "kanna_command", command("push.test", nil), "kanna-excluded")
	refused(t, session, "kanna_command", command("webhooks.create", nil), "kanna-excluded")
	refused(t, session, "patch_app_settings", args{"patch": args{"globalPromptAppend": "[postern:redacted]"}}, "placeholder")
	refused(t, session, "get_chat", args{"chatId": private}, "private")
	refused(t, session, "fetch", args{"id": "chat:" + private}, "private")
	refused(t, session, "kanna_read", args{"topic": args{"type": "chat", "chatId": private}}, "private")
	if _, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "kanna://chats/" + private}); err == nil {
		t.Error("the chat could be read as a resource")
	}

	reader := s.Connect(harness.Client{Token: s.Token("reader", "--scope", "mcp:read")})
	refused(t, reader, "archive_chat", chat, "scope")
	refused(t, reader, "kanna_command", command("chat.archive", chat), "scope")
	for _, name := range []string{"chat.delete", "chat.archive", "push.test", "settings.writeAppSettingsPatch", "chat"} {
		if got := k.Received(name); len(got) > 0 {
			t.Errorf("Kanna got %v", got)
		}
	}
	call(t, reader, "kanna_command", command("system.ping", nil))
	call(t, reader, "get_chat", chat)
	call(t, session, "kanna_command", command("chat.archive", chat))
}

func TestAFileGivesUpNoSecretByACutOrAsBase64(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	p := k.NewProject()
	notes := "Clone with ghp_" + strings.Repeat("Z", 36) + " or postgres://app:Zq7Zx9Zk@db/x today"
	p.Write("notes.txt", notes)
	p.Write("latin1.env", "# cl\xe9\nDB_PASSWORD=hunter2\n")
	p.Write("utf16.env", "\xff\xfe"+strings.Join(strings.Split("DB_PASSWORD=hunter2\r\n", ""), "\x00")+"\x00")
	p.Write("logo.bin", "\x00\xff")
	session := harness.Start(t, harness.Options{Config: k.Config()}).Connect(harness.Client{})
	read := func(name string, most int) args { return args{"projectId": p.ID, "path": name, "maxBytes": most} }

	for _, most := range []int{20, strings.Index(notes, " or") - 1, strings.Index(notes, "@"), len(notes) - 1} {
		if text := call(t, session, "read_project_file", read("notes.txt", most)).Text("text"); strings.Contains(text, "Z") {
			t.Errorf("%d bytes gave %q", most, text)
		}
	}
	expect(t, "a cut in plain text", call(t, session, "read_project_file", read("notes.txt", 8)).Text("text"), "Clone wi")
	for _, name := range []string{"latin1.env", "utf16.env"} {
		if result := harness.Call(t, session, "read_project_file", read(name, 100)); !result.IsError || !strings.Contains(harness.Text(result), "secret") {
			t.Errorf("%s gave %s", name, harness.Text(result))
		}
	}
	expect(t, "a binary file", call(t, session, "read_project_file", read("logo.bin", 100)).Text("base64"), "AP8=")
}

// Each example must load as it stands; its guards are then tried on loopback.
func TestTheExamples(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]string{"postern.yaml": "", "read-only.yaml": "read-only", "approval.yaml": "kanna-writes"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			example, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "kanna", name))
			if err != nil {
				t.Fatal(err)
			}
			k := kannatest.Start(t, kannatest.Options{})
			p := k.NewProject()
			_, guards, _ := strings.Cut(strings.ReplaceAll(string(example), "/srv/projects", p.Dir), "\npolicy:")
			s := harness.New(t, harness.Options{
				Config: k.Config() + "approvals: {wait: 0s}\npolicy:" + guards,
				Files:  map[string]string{"example.yaml": string(example)},
				Env:    []string{"KANNA_PASSWORD=" + k.Password, "POSTERN_PASSWORD=" + harness.Password, "POSTERN_ADMIN=another-" + harness.Password},
			})
			s.MustRun("check", "--config", "example.yaml")
			s.Start()
			session := s.Connect(harness.Client{})
			call(t, session, "read_project_file", args{"projectId": p.ID, "path": "README.md"})
			message := args{"projectId": p.ID, "content": "Hello"}
			refused(t, session, "send_message", message, rule)
			refused(t, session, "kanna_command", command("chat.send", message), rule)
			if sent := len(k.Received("chat.send")) > 0; sent != (rule == "") {
				t.Errorf("a message reached Kanna: %t", sent)
			}
		})
	}
}

func TestAnApprovedMessageIsSentOnce(t *testing.T) {
	k := anyKanna(t)
	chatID := k.NewProject().NewChat()
	s := harness.Start(t, harness.Options{Config: k.Config() + "approvals: {wait: 0s}\npolicy: {settings: {holds: [{name: kanna-writes, risk: write}]}}"})
	session, message := s.Connect(harness.Client{}), args{"chatId": chatID, "content": "Deploy"}
	refused(t, session, "send_message", message, "kanna-writes")
	expect(t, "the prompts before approval", strings.Join(k.Prompts(chatID), "|"), "")

	s.MustRun("approvals", "approve", kannatest.Parse(s.MustRun("approvals", "list", "--json")).Text("0.id"))
	harness.Eventually(t, "the reply to be collected", func() bool {
		return strings.Contains(harness.Text(harness.Call(t, session, "send_message", message)), kannatest.Reply)
	})
	expect(t, "the prompts", strings.Join(k.Prompts(chatID), "|"), "Deploy")
}

// A later Kanna serves /mcp itself. The profile must judge it by tool names and answers alone.
func TestTheProfileFitsKannasOwnServer(t *testing.T) {
	t.Parallel()
	var commands atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "kanna", Version: "1.74.0"}, nil)
	for tool, answer := range map[string]string{
		"list_projects":     `{"projects":[{"projectId":"p","localPath":"/srv/app"}],"stacks":[]}`,
		"read_project_file": `{"text":"hello"}`,
		"read_app_settings": `{"claudeAuth":{"tokens":[{"id":"a"}]},"customMcpServers":[{"id":"web","transport":"http","headers":{"Authorization":"stored"}}]}`,
		"kanna_command":     `{"ok":true,"code":"PAIR-1234","token":"pairing-token"}`,
		"kanna_read": `{"messages":[{"debugRaw":"LEAK"}],"webhooks":[{"secret":"LEAK"}],
			"customMcpServers":[{"args":["LEAK"],"url":"LEAK","oauth":{"preRegisteredClient":{"clientSecret":"LEAK"}}}]}`,
	} {
		server.AddTool(&mcp.Tool{Name: tool, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool != "kanna_command"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if tool == "kanna_command" || tool == "read_project_file" {
					commands.Add(1)
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer}}}, nil
			})
	}
	app := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(app.Close)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams: {kanna: {type: mcp, profile: kanna, url: %q}}", app.URL)})
	session := s.Connect(harness.Client{})

	refused(t, session, "kanna_command", command("webhooks.rotateSecret", args{"id": "w"}), "kanna-excluded")
	refused(t, session, "kanna_command", command("system.ping", args{"type": "terminal.create"}), "kanna-command")
	refused(t, session, "kanna_command", command("project.open", args{"localPath": "/etc"}), "kanna-project-roots")
	refused(t, session, "read_project_file", args{"projectId": "../local-file?path=", "path": "a"}, "kanna-project-roots")
	patch := func(changes args) args { return command("settings.writeAppSettingsPatch", args{"patch": changes}) }
	headers := func(given args) args {
		return patch(args{"customMcpServers": args{"update": args{"id": "web", "patch": args{"headers": given}}}})
	}
	refused(t, session, "kanna_command", headers(args{"X-New": "1"}), "kanna-keep-secrets")
	refused(t, session, "kanna_command", patch(args{"claudeAuth": args{"tokens": []args{{"id": "a"}, {"id": "b", "token": "new"}}}}), "kanna-keep-secrets")
	if n := commands.Load(); n > 0 {
		t.Errorf("%d refused calls reached Kanna", n)
	}
	call(t, session, "kanna_command", headers(args{"X-New": "1", "Authorization": "given"}))
	expect(t, "a file", call(t, session, "read_project_file", args{"projectId": "p", "path": "a"}).Text("text"), "hello")
	expect(t, "the pairing token", call(t, session, "kanna_command", command("beacons.mintPairingCode", nil)).Text("token"), "pairing-token")
	if answer := call(t, session, "kanna_read", args{"topic": args{"type": "app-settings"}}).String(); strings.Contains(answer, "LEAK") {
		t.Errorf("a secret is in %s", answer)
	}
}
