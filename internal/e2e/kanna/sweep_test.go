package kanna_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

const (
	planted     = kannatest.Planted
	placeholder = "[postern:redacted]"
)

// unfitForReal matches the commands that would have a real Kanna reach the internet, or change its host.
var unfitForReal = regexp.MustCompile(`^(update|tunnel|sessions|board\.sync)\.|^skills\.(search|install|uninstall)|GitHub|` +
	`getChangelog|OpenRouter|testOAuthToken|validateLlmProvider|openExternal|writeKeybindings|McpOAuth`)

func customServers(k *kannatest.Kanna) []args {
	return []args{
		{"name": "sweptlocal", "transport": "stdio", "command": "true", "args": []string{"--key=" + planted + "arg"}, "env": args{"PLAIN": planted + "env"}},
		{"name": "sweptremote", "transport": "http", "url": k.URL + "/" + planted + "path?k=" + planted + "query", "headers": args{"X-Plain": planted + "header"}},
	}
}

func oauthState(k *kannatest.Kanna) args {
	return args{
		"enabled": true, "status": "authenticated", "issuer": k.URL, "errorMessage": planted + "oauth-error",
		"tokens":         args{"access_token": planted + "access", "refresh_token": planted + "refresh", "id_token": planted + "id", "token_type": "Bearer"},
		"clientByIssuer": args{k.URL: args{"client_id": "client1", "client_secret": planted + "client", "redirect_uris": []string{k.URL}}},
		"flow": args{
			"codeVerifier": planted + "verifier", "state": planted + "state", "authorizationUrl": k.URL + "/?state=" + planted + "state", "issuer": k.URL,
		},
	}
}

// plantSettings writes every secret through Postern, so that the audit log must mask them too.
func plantSettings(t *testing.T, k *kannatest.Kanna, session *mcp.ClientSession) (serverID string) {
	patch := func(servers args) kannatest.Value {
		return call(t, session, "patch_app_settings", args{"patch": args{"customMcpServers": servers}})
	}
	for _, server := range customServers(k) {
		id := patch(args{"create": server}).Find("customMcpServers", "name", server["name"].(string)).Text("id")
		t.Cleanup(func() {
			k.Command("settings.writeAppSettingsPatch", args{"patch": args{"customMcpServers": args{"delete": args{"id": id}}}})
		})
		// Kanna tries a server after saving it, and loses a write that overlaps with that.
		harness.Eventually(t, "Kanna to have tried the server", func() bool {
			return k.Read("app-settings", nil).Find("customMcpServers", "id", id).Text("lastTest.status") == "error"
		})
		// An update has the secrets at other paths. It need only reach the audit log.
		harness.Call(t, session, "patch_app_settings", args{"patch": args{"customMcpServers": args{"update": args{"id": "none", "patch": server}}}})
		serverID = id
	}
	harness.Eventually(t, "Kanna to keep the server's state", func() bool {
		patch(args{"setOAuthState": args{"id": serverID, "oauth": oauthState(k)}})
		patch(args{"setTestResult": args{"id": serverID, "result": args{"status": "error", "testedAt": "2026-01-01T00:00:00Z", "message": planted + "test"}}})
		kept := k.Read("app-settings", nil).String()
		return strings.Contains(kept, planted+"test") && strings.Contains(kept, planted+"access")
	})

	tokens := args{"tokens": []args{{
		"id": "t1", "label": "work", "token": planted + "claude", "status": "active", "addedAt": 1,
		"limitedUntil": nil, "lastUsedAt": nil, "lastErrorAt": nil, "lastErrorMessage": planted + "token-error",
	}}}
	call(t, session, "patch_app_settings", args{"patch": args{"claudeAuth": tokens}})
	call(t, session, "kanna_command", command("appSettings.setClaudeAuth", args{"patch": tokens}))
	provider := args{"provider": "custom", "apiKey": planted + "provider", "model": "stub", "baseUrl": k.URL}
	call(t, session, "kanna_command", command("settings.writeLlmProvider", provider))
	t.Cleanup(func() {
		k.Command("appSettings.setClaudeAuth", args{"patch": args{"tokens": []args{}}})
		k.Command("settings.writeLlmProvider", args{"provider": "custom", "apiKey": "", "model": "", "baseUrl": ""})
	})

	shown := k.Read("app-settings", nil).String() + k.Command("settings.readLlmProvider", nil).String()
	for name := range strings.FieldsSeq("arg env path query header access refresh id client verifier state claude token-error provider") {
		if !strings.Contains(shown, planted+name) {
			t.Errorf("Kanna does not show the secret %q, so the sweep would prove nothing of it", name)
		}
	}
	return serverID
}

// fill makes arguments that fit a schema: those that are required, and those that ids has.
func fill(schema kannatest.Value, ids args) args {
	var properties map[string]json.RawMessage
	_ = json.Unmarshal([]byte(schema.Text("properties")), &properties) // some have none
	filled := args{}
	for name := range properties {
		if id, known := ids[name]; known {
			filled[name] = id
		} else if strings.Contains(schema.Text("required"), `"`+name+`"`) {
			filled[name] = example(schema.Get("properties."+name), ids)
		}
	}
	return filled
}

func example(schema kannatest.Value, ids args) any {
	switch kind := cmp.Or(schema.Text("type.0"), schema.Text("type")); {
	case schema.Text("anyOf") != "":
		return example(schema.Get("anyOf.0"), ids)
	case schema.Text("enum") != "":
		return schema.Get("enum.0")
	case kind == "object":
		return fill(schema, ids)
	default:
		return args{"string": "x", "number": 1, "integer": 1, "boolean": false, "array": []any{}}[kind]
	}
}

func TestNoSecretLeavesByAnyRoute(t *testing.T) {
	var standIn *kannatest.StandIn
	var k *kannatest.Kanna
	if os.Getenv("POSTERN_TEST_KANNA_URL") != "" {
		k = kannatest.Any(t)
	} else {
		t.Parallel()
		standIn = kannatest.Start(t, kannatest.Options{Later: true})
		k = standIn.Kanna
	}
	p := k.NewProject()
	s := harness.Start(t, harness.Options{
		Config: k.Config() + "policy: {settings: {masks: {defaults: false}, kanna: {terminals: true, process_settings: true}}}",
	})
	session := s.Connect(harness.Client{})

	chatID := call(t, session, "send_message", args{"projectId": p.ID, "content": kannatest.Work}).Text("chatId")
	share := call(t, session, "kanna_command", command("share.mint", args{"payload": args{"chatId": chatID}})).Get("data.summary")
	if !strings.HasSuffix(share.Text("url"), "/share/"+share.Text("tokenId")) || strings.Contains(share.String(), placeholder) {
		t.Errorf("a link that was asked for came back as %s", share)
	}
	secrets := []string{planted, "debugRaw", k.Password, share.Text("tokenId"), k.Read("chat", args{"chatId": chatID}).Text("runtime.sessionTokensByProvider.claude")}
	serverID := plantSettings(t, k, session)
	home := k.Command("project.open", args{"localPath": "~"}).Text("projectId")
	t.Cleanup(func() { k.Command("project.remove", args{"projectId": home}) })
	p.Write("notes.txt", "Kanna's password is "+k.Password)
	if standIn != nil {
		standIn.Append(chatID, args{"kind": "account_info", "accountInfo": args{"email": planted + "mail", "organization": planted + "org", "oauthKeyMasked": planted + "key"}})
		for _, name := range []string{"data/settings.json", "llm-provider.json"} {
			p.Write(must(filepath.Rel(p.Dir, filepath.Join(standIn.Home, ".kanna", name))), planted+"disk")
		}
	}
	board := k.Command("board.create", args{"ownerKind": "project", "ownerId": p.ID, "title": "Work", "templateId": "builtin-bug-triage"}).Text("id")
	column := k.Read("board", args{"boardId": board}).Text("view.columns.0.id")
	ids := args{
		"chatId": chatID, "projectId": p.ID, "ownerId": p.ID, "localPath": p.Dir, "path": "notes.txt", "boardId": board, "columnId": column, "id": serverID,
		"cardId":  k.Command("board.card.create", args{"boardId": board, "columnId": column, "title": "Card"}).Text("id"),
		"tokenId": share.Text("tokenId"), "apiKey": planted + "provider", "token": planted + "tried", "callbackUrl": k.URL + "/?code=" + planted + "code",
		"baseUrl": k.URL, "wait": false, "timeoutSeconds": 1, "beforeCursor": "idx:3", "limit": 50, "query": "",
	}

	answers, masked := 0, 0
	check := func(what string, answer any) {
		t.Helper()
		text := string(must(json.Marshal(answer)))
		for _, secret := range secrets {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("%s has the secret %q: …%s…", what, secret, text[max(i-120, 0):min(i+60, len(text))])
			}
		}
		answers++
		masked += min(strings.Count(text, placeholder), 1)
	}
	try := func(what, tool string, arguments args) {
		t.Helper()
		result := harness.Call(t, session, tool, arguments)
		if text := harness.Text(result); result.IsError && (strings.Contains(text, "do not fit") || harness.Refusal(result) == "schema") {
			t.Errorf("%s was not really tried: %s", what, text)
		}
		check(what, result)
	}

	settings := call(t, session, "read_app_settings", nil)
	expect(t, "a masked env", settings.Find("customMcpServers", "name", "sweptlocal").Text("env"), `{"PLAIN":"`+placeholder+`"}`)
	expect(t, "a token's label", settings.Text("claudeAuth.tokens.0.label"), "work")
	for _, uri := range []string{"kanna://projects", "kanna://chats/" + chatID, "kanna://boards/" + board} {
		check(uri, must(session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})))
	}
	for _, id := range []string{"chat:" + chatID, "project:" + p.ID} {
		try("fetch", "fetch", args{"id": id})
	}
	for _, path := range []string{".kanna/data/settings.json", ".kanna/llm-provider.json", ".kanna/uploads/../llm-provider.json"} {
		try(path, "read_project_file", args{"projectId": home, "path": path})
	}
	table := call(t, session, "kanna_commands", nil)
	for _, topic := range table.List("topics") {
		params := fill(topic.Get("paramsSchema"), ids)
		params["type"] = topic.Text("type")
		try("the topic "+topic.Text("type"), "kanna_read", args{"topic": params})
	}
	// Whatever takes things away is given a chat of its own, or goes last.
	spare := func(name string, arguments args) args {
		if strings.Contains(name, "delete") && arguments["chatId"] != nil {
			arguments["chatId"] = p.NewChat()
		}
		return arguments
	}
	for tool, err := range session.Tools(t.Context(), nil) {
		schema := kannatest.Parse(string(must(json.Marshal(must(tool, err).InputSchema))))
		try(tool.Name, tool.Name, spare(tool.Name, fill(schema, ids)))
	}
	commands := table.List("commands")
	order := []string{"read", "write", "local", "destructive"}
	slices.SortStableFunc(commands, func(a, b kannatest.Value) int {
		return slices.Index(order, a.Text("risk")) - slices.Index(order, b.Text("risk"))
	})
	for _, c := range commands {
		name := c.Text("type")
		if k.Real && unfitForReal.MatchString(name) {
			continue
		}
		params := spare(name, fill(c.Get("paramsSchema"), ids))
		if name == "project.remove" {
			params["projectId"] = k.Command("project.open", args{"localPath": p.Dir + "/spare"}).Text("projectId")
		}
		try(name, "kanna_command", command(name, params))
	}

	check("the audit log", s.Audit(""))
	check("the service log", s.Log())
	t.Logf("%d answers swept, %d with a mask", answers, masked)
	if answers < 170 || masked < 10 {
		t.Error("too few for a sweep")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
