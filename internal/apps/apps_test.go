package apps

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/config"
)

func load(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "postern.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(file, Types)
}

func TestKeysAndDefaults(t *testing.T) {
	c, err := load(t, `upstreams:
  child: {type: MCP, command: [./bin/files, data]}
  web: {type: mcp, url: "https://docs.example.com/mcp/"}
  kanna: {type: kanna, url: "http://127.0.0.1:3210/", password: hunter22, attribute: true, timeout: 5s}`)
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(c.File)
	if child := c.Upstreams["child"].App.(*MCP); child.Dir != dir || !reflect.DeepEqual(child.Command, []string{dir + "/bin/files", "data"}) {
		t.Errorf("child = %+v", child)
	}
	if web := c.Upstreams["web"].App.(*MCP); web.URL != "https://docs.example.com/mcp/" || web.Transport != "streamable" {
		t.Errorf("web = %+v", web)
	}
	if k := c.Upstreams["kanna"].App.(*Kanna); !k.Attribute || k.Timeout != 5*time.Second || k.Password != "hunter22" {
		t.Errorf("kanna = %+v", k)
	}
}

func TestMistakesInMCP(t *testing.T) {
	const app = "upstreams:\n  a:\n    type: mcp\n"
	const web = app + "    url: http://127.0.0.1:1/mcp\n"
	for _, test := range []struct{ text, want string }{
		{app, "2: upstreams.a: give the server's url"},
		{app + "    command: [x]\n    headers: {A: b}", "5: upstreams.a.headers: this goes with url"},
		{web + "    command: [x]", "2: upstreams.a: there is both a url and a command"},
		{web + "    protocol: 2025", "5: upstreams.a.protocol: unknown revision; use one of 2026-07-28, 2025-11-25"},
		{web + "    transport: sse\n    protocol: 2026-07-28", "5: upstreams.a.transport: protocol 2026-07-28 has no sse"},
		{web + "    transport: ws", "5: upstreams.a.transport: unknown transport"},
		{web + "    headers: {A: \"b\\nC: d\"}", "5: upstreams.a.headers.A: the value has a line break"},
		{web + "    headers: {X-Key: a, x-key: b}", "5: upstreams.a.headers.x-key: X-Key sets this header too"},
		{web + "    headers: {mcp-session-id: a}", "Postern sets this header itself"},
		{web + "    caller_header: {secret: short}", "5: upstreams.a.caller_header.secret: this needs at least 32"},
		{web + "    oauth: {token_url: \"http://id.example.com\", client_id: a, client_secret: b}", "5: upstreams.a.oauth.token_url: the secret would cross"},
	} {
		if _, err := load(t, test.text); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got: %v\nwant only: %s", test.text, err, test.want)
		}
	}
}

func TestMistakesInTheOtherTypes(t *testing.T) {
	const bus = `type: nats, url: "nats://127.0.0.1", subjects: [a]`
	for keys, want := range map[string]string{
		`type: kanna, password: x`:                       "url: this is missing",
		`type: kanna, url: "ws://127.0.0.1:3210/ws"`:     "expected a URL that starts with http://",
		`type: kanna, url: "http://127.0.0.1:3210/mcp"`:  "`type: mcp` with `profile: kanna`",
		`type: kanna, url: "http://127.0.0.1:3210/chat"`: "address alone: http://127.0.0.1:3210",

		`type: kangentic`: "project_dir: this is missing",
		`type: kangentic, project_dir: app/.kangentic`: "the one that holds .kangentic",

		`type: nats, subjects: [a]`:                             "url: this is missing; give the NATS server's address",
		`type: nats, subjects: [a], url: "127.0.0.1:4222"`:      "starts with nats://",
		`type: nats, subjects: [a], url: "nats://a,nats://b"`:   "expected one URL",
		`type: nats, subjects: [a], url: "nats://a:hunter2@b"`:  "move them to user and password",
		`type: nats, subjects: [a], url: "ws://b", ca_file: a`:  "start this with wss://",
		`type: nats, url: "nats://b"`:                           "subjects: this is missing",
		bus + `, deny_subjects: ["a.>.b"]`:                      "deny_subjects.0: the subject has > before its end",
		bus + `, deny_subjects: [a, "a."]`:                      "deny_subjects.1: the subject has an empty token",
		bus + `, deny_subjects: ["a b"]`:                        "has a space",
		bus + `, user: a`:                                       "the user has no password",
		bus + `, password: hunter2`:                             "the password has no user",
		bus + `, token: hunter2, creds_file: a`:                 "more than one way to sign in",
		bus + `, logins: [{token: hunter2}]`:                    "logins.0.callers: this is missing",
		bus + `, logins: [{callers: ["team:a"], token: other}]`: "expected password, token:NAME",
	} {
		if _, err := load(t, "upstreams: {app: {"+keys+"}}"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestATwinOfAGovernedUpstreamIsRefused(t *testing.T) {
	const zalo = `{upstream: %s, preset: zalo, action: notify}`
	for _, c := range []struct {
		twin, sources string
		refused       bool
	}{
		{`url: "http://127.0.0.1:9/mcp/", headers: {authorization: one}, prefix: b_`, "", true},
		{`url: "http://127.0.0.1:9/mcp", headers: {Authorization: one}`, ", t: " + fmt.Sprintf(zalo, "b"), false},
		{`url: "http://127.0.0.1:9/mcp", headers: {Authorization: two}`, "", false},
		{`command: [chat]`, "", false},
	} {
		_, err := load(t, `upstreams:
  a: {type: mcp, url: "http://127.0.0.1:9/mcp", headers: {Authorization: one}}
  b: {type: mcp, `+c.twin+"}\nsources: {s: "+fmt.Sprintf(zalo, "a")+c.sources+"}")
		if c.refused != (err != nil) || c.refused && !strings.Contains(err.Error(), "upstreams.b: this is the same server") {
			t.Errorf("%s gives %v", c.twin, err)
		}
	}
}
