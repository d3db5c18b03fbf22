package kanna

import (
	"slices"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
	"github.com/postern-mcp/postern/policy"
)

func (u *user) stored() value { return u.kanna.Read("app-settings", nil) }

func (u *user) storeTokens(tokens ...args) {
	write := func(tokens []args) {
		u.kanna.Command("appSettings.setClaudeAuth", args{"patch": args{"tokens": tokens}})
	}
	u.t.Cleanup(func() { write([]args{}) })
	write(tokens)
}

func (u *user) storeKey(key string) {
	u.t.Cleanup(func() {
		u.kanna.Command(commandWriteProvider, args{"provider": "custom", "apiKey": "", "model": "", "baseUrl": ""})
	})
	u.kanna.Command(commandWriteProvider, args{"provider": "custom", "apiKey": key, "model": "stub", "baseUrl": u.kanna.URL})
}

// saveServer returns the arguments for an operation on the new server, and a way to read it.
func (u *user) saveServer(server args) (change func(operation, member string, to args) args, read func() value) {
	patch := func(operation string, params args) args {
		return args{"patch": args{"customMcpServers": args{operation: params}}}
	}
	id := u.call("patch_app_settings", patch("create", server)).Find("customMcpServers", "name", server["name"].(string)).Text("id")
	u.t.Cleanup(func() { u.kanna.Command(commandPatchSettings, patch("delete", args{"id": id})) })
	return func(operation, member string, to args) args { return patch(operation, args{"id": id, member: to}) },
		func() value { return u.stored().Find("customMcpServers", "id", id) }
}

func TestAPatchKeepsTheTokensThatItLeavesOut(t *testing.T) {
	u, _ := inProject(t)
	u.storeTokens(args{"id": "a", "label": "work", "token": "first"}, args{"id": "b", "label": "home", "token": "second"})
	patch := func(tokens ...args) args {
		return args{"patch": args{"claudeAuth": args{"tokens": append([]args{}, tokens...)}}}
	}

	u.call("patch_app_settings", patch(args{"id": "c", "label": "new", "token": "third"}))
	u.command(commandPatchSettings, patch(args{"id": "a", "label": "office"}))
	has(t, u.stored().Get("claudeAuth.tokens"), "0.label", "office", "0.token", "first", "1.token", "second", "2.token", "third")

	u.fails("patch_app_settings", patch(args{"id": "mistyped", "label": "x"}), "Token not found")
	u.fails("patch_app_settings", patch(args{"id": "a", "token": ""}), "minLength") // Kanna would drop the entry
	u.call("patch_app_settings", patch(args{"id": "a", "token": nil}, args{"id": "b", "token": "rotated"}))
	has(t, u.stored().Get("claudeAuth.tokens"), "0.label", "home", "0.token", "rotated", "1.token", "third", "2", "")
	u.call("patch_app_settings", patch(), "claudeAuth.tokens", "[]")
}

func TestAPatchKeepsTheHeadersAndSignInThatItLeavesOut(t *testing.T) {
	u, _ := inProject(t)
	change, read := u.saveServer(args{"name": "remote", "transport": "http", "url": u.kanna.URL + "/none", "headers": args{"Authorization": "Bearer old", "X-Team": "a"}})
	var racing sync.WaitGroup
	for _, name := range []string{"X-One", "X-Two", "X-Three"} {
		racing.Go(func() { u.try("patch_app_settings", change("update", "patch", args{"headers": args{name: "1"}})) })
	}
	racing.Wait()
	u.call("patch_app_settings", change("update", "patch", args{"name": "renamed", "headers": args{}}))
	has(t, read(), "headers", `{"Authorization":"Bearer old","X-One":"1","X-Team":"a","X-Three":"1","X-Two":"1"}`)
	u.call("patch_app_settings", change("update", "patch", args{"headers": args{"authorization": "Bearer new", "x-one": nil, "X-Two": nil, "X-Three": nil}}))
	has(t, read(), "headers", `{"X-Team":"a","authorization":"Bearer new"}`)

	endpoint := func(path string) args { return args{"token_endpoint": u.kanna.URL + path} }
	u.call("patch_app_settings", change("setOAuthState", "oauth", args{
		"enabled": true, "status": "authenticated", "metadata": endpoint("/token"), "tokens": args{"access_token": "access", "refresh_token": "refresh"},
	}))
	u.call("patch_app_settings", change("setOAuthState", "oauth", args{"enabled": false, "status": "authenticated", "tokens": args{"token_type": "Bearer"}}))
	has(t, read(), "oauth.enabled", "false", "oauth.tokens.refresh_token", "refresh")

	for _, move := range []args{{"url": u.kanna.URL + "/other"}, {"headers": args{"host": "other.example"}}, {"oauth": args{"metadata": endpoint("/other")}}} {
		u.fails("patch_app_settings", change("update", "patch", move), "would go to another")
	}
	has(t, read(), "url", u.kanna.URL+"/none", "headers.host", "", "oauth.metadata.token_endpoint", u.kanna.URL+"/token")
	u.call("patch_app_settings", change("update", "patch", args{"oauth": args{"metadata": endpoint("/other"), "tokens": nil}}))
	has(t, read(), "oauth.tokens", "", "oauth.metadata.token_endpoint", u.kanna.URL+"/other")
}

func TestAnotherCommandIsNotGivenTheStoredEnv(t *testing.T) {
	u, _ := inProject(t)
	change, read := u.saveServer(args{"name": "local", "transport": "stdio", "command": "true", "args": []string{"--key=1"}, "env": args{"KEY": "stored"}})
	u.call("patch_app_settings", change("update", "patch", args{"command": "true", "env": args{"DEBUG": "1"}}))
	for _, move := range []args{{"command": "false"}, {"args": []string{"other"}}, {"cwd": "/"}, {"command": "false", "env": args{"KEY": nil, "DEBUG": nil}}} {
		u.fails("patch_app_settings", change("update", "patch", move), "would go to another")
	}
	has(t, read(), "command", "true", "env", `{"DEBUG":"1","KEY":"stored"}`)
	u.call("patch_app_settings", change("update", "patch", args{"command": "false", "args": []string{}, "env": args{"KEY": "given", "DEBUG": nil}}))
	has(t, read(), "command", "false", "env", `{"KEY":"given"}`)
}

func TestAPatchThatKannaWouldIgnoreIsRefused(t *testing.T) {
	u, _ := inProject(t)
	gone := args{"id": "mistyped"}
	u.fails("patch_app_settings", args{"patch": args{"customMcpServers": args{"delete": gone}}}, "MCP server not found")
	u.fails("patch_app_settings", args{"patch": args{"textSnippets": args{"create": args{"shortcut": "a", "expansion": "b"}, "delete": gone}}}, "maxProperties")
}

func TestTheProvidersKeyIsKeptAndNotMoved(t *testing.T) {
	u, _ := inProject(t)
	u.storeKey("stored")
	u.command(commandWriteProvider, args{"provider": "custom", "model": "other", "baseUrl": u.kanna.URL})
	u.fails("kanna_command", args{"type": commandWriteProvider, "params": args{"provider": "custom", "model": "m", "baseUrl": u.kanna.URL + "/other"}}, "would go to another")
	has(t, u.kanna.Command(commandReadProvider, nil), "apiKey", "stored", "model", "other", "baseUrl", u.kanna.URL)
}

func TestSecretsAreLearnedBeforeAnyAnswerAndKept(t *testing.T) {
	var mu sync.Mutex
	var learned []string
	learn := func(o *Options) {
		o.SecretsIn = func(_, value string) []string { return []string{value} }
		o.Learn = func(secrets []string) {
			mu.Lock()
			defer mu.Unlock()
			learned = secrets
		}
	}
	knows := func(secret string) bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Contains(learned, secret)
	}
	u, k, _ := withStandIn(t, kannatest.Options{}, learn)
	u.storeTokens(args{"id": "a", "token": "first"})
	u.storeKey("key")
	u.call("ping", nil)
	if !knows("first") || !knows("key") {
		t.Fatalf("learned %q", learned)
	}

	options := Options{URL: k.URL, Password: k.Password, Sends: u.sends}
	learn(&options)
	watching, err := newAdapter(options)
	must(t, err)
	defer watching.client.close()
	go watching.watchSecrets()
	for _, token := range []string{"second", "third"} {
		u.storeTokens(args{"id": "a", "token": token})
		harness.Eventually(t, "a change to be seen without a call", func() bool { return knows(token) })
	}
	if !knows("second") {
		t.Error("a token that has been replaced is no longer masked")
	}
}

func TestWhichSettingsAreSecrets(t *testing.T) {
	engine, err := policy.Load(policy.Options{})
	must(t, err)
	const random = "q7Zt0x9KpL2m"
	for _, test := range []struct{ name, value, secret string }{
		{"DB_PASSWORD", "swordfish", "swordfish"},
		{"Authorization", "Bearer " + random, "Bearer " + random},
		{"X-Workspace", random, random},
		{"PLAIN", "3f2b8c1e-9a4d-4e6f-b7a2-5c8d0e1f2a3b", "3f2b8c1e-9a4d-4e6f-b7a2-5c8d0e1f2a3b"},
		{"AWS_SECRET", "/" + random + "/x", "/" + random + "/x"},
		{"DATABASE_URL", "postgres://app:swordfish@db/app", "swordfish"},
		{"", "https://mcp.example.com/v1/" + random + "/sse", random},
		{"", "https://mcp.example.com/mcp?tools=web_search&apiKey=swordfish", "swordfish"},
		{"", "--api-key=swordfish", "swordfish"},
		{"--token", "swordfish", "swordfish"},
		{"--header", "Authorization: Bearer swordfish", "Bearer swordfish"},
		{"DATABASE_URL", "postgres://postgres:postgres@db/app", ""},
		{"NODE_ENV", "production", ""},
		{"AWS_REGION", "eu-central-1", ""},
		{"TZ", "Europe/Berlin", ""},
		{"TOKEN_LIMIT", "100000", ""},
		{"USE_AUTH", "true", ""},
		{"WORKSPACE", "${WORKSPACE}", ""},
		{"GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json", ""},
		{"Content-Type", "application/json", ""},
		{"-y", "@modelcontextprotocol/server-filesystem@2025.8.21", ""},
	} {
		var found []string
		for _, part := range split(test.name, test.value) {
			if part.value != "" {
				found = append(found, engine.Current().SecretsIn(t.Context(), "saved", part.name, part.value)...)
			}
		}
		if test.secret == "" && found != nil || test.secret != "" && !slices.Contains(found, test.secret) || slices.Contains(found, "web_search") {
			t.Errorf("%s %s has the secrets %q, want %q", test.name, test.value, found, test.secret)
		}
	}
}
