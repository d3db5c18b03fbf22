package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestMistakesNameLineAndMend(t *testing.T) {
	t.Setenv("EMPTY", "")
	const app = "upstreams:\n  a:\n    type: mcp\n"
	const web = app + "    url: http://127.0.0.1:1/mcp\n"
	for _, test := range []struct{ text, want string }{
		{"lissten: 127.0.0.1:1", `1: unknown key "lissten"; did you mean "listen"?`},
		{"Listen: 127.0.0.1:1", `1: unknown key "Listen"; did you mean "listen"?`},
		{"database: postgres://db", `1: unknown key "database"; use one of listen, public_url`},
		{"policy:\n  trail: [x]", `2: policy: unknown key "trail"`},
		{"# one\r\n# two\r\nlisten: 8780\r\n", "3: listen: expected an address and a port"},
		{"listen: 0.0.0.0:8780", "1: listen: plain HTTP on 0.0.0.0:8780"},
		{"listen: \":8780\"\ntrusted_proxies: [10.0.0.1]", "1: public_url: this is missing"},
		{"public_url: http://mcp.example.com", "1: public_url: http:// is for loopback only"},
		{"public_url: mcp.example.com", "1: public_url: expected a URL"},
		{"public_url: https://a.example\ntls: {acme: {external_account: {key_id: k, mac_key: YWJj}}}", "2: tls.acme.directory: this is missing"},
		{"public_url: https://a.example\ntls: {acme: {directory: 'https://ca.example', external_account: {key_id: k, mac_key: '!'}}}", "2: tls.acme.external_account.mac_key: expected the EAB"},
		{"public_url: https://10.0.0.1\ntls: {acme: {}}", "1: public_url: Let's Encrypt needs a public DNS name"},
		{"listen: 127.0.0.1:1\ntls:\n  cert_file: c.pem", "2: tls.key_file: this is missing"},
		{"listen: 127.0.0.1:1\ntls:", "2: tls: there is no source"},
		{"auth:\n  issuers:\n    - {url: 'https://id.example', audience: api, clients: []}", "3: auth.issuers.0.clients: this list is empty"},
		{"auth:\n  issuers:\n    - url: https://id.example\n      audience: api\n      clients:\n      # - old", "5: auth.issuers.0.clients: this list is empty"},
		{"timezone: Berlin", `1: timezone: "Berlin" is not a time zone`},
		{"data_dir: ~/data", "1: data_dir: only a shell understands ~"},
		{"trusted_proxies:\n  - 10.0.0.1\n  - 0.0.0.0/0", "3: trusted_proxies.1: this range lets every client"},
		{"trusted_proxies: 10.0.0.1", "1: trusted_proxies: expected a list"},
		{"limits:\n  memory: 256", "2: limits.memory: expected a size of at least 32MiB"},
		{"limits:\n  request_bytes: 1,5MB", "2: limits.request_bytes: expected a size"},
		{"auth:\n  refresh_grace: 5", "2: auth.refresh_grace: expected a duration"},
		{"auth:\n  password: ${NOT_SET_ANYWHERE}", "2: auth.password: the variable NOT_SET_ANYWHERE is not set"},
		{"auth:\n  password: ${EMPTY}", "2: auth.password: the variable EMPTY is empty"},
		{"auth:\n  password: ${A:-b}", "2: auth.password: a variable is written ${NAME}"},
		{"auth:\n  password: #hash", "2: auth.password: there is no value"},
		{"auth: {password: ${A}}", `a variable needs quotes`},
		{"auth:\n\tpassword: x", "indent with spaces"},
		{"timezone: UTC\ntimezone: UTC", "2: this key is already set on line 1"},
		{"timezone: UTC\n---\ntimezone: UTC", "3: a second YAML document"},
		{"\xff\xfel\x00", "1: the file is not UTF-8"},
		{"policy:\n  settings:\n    id: 0123", "3: policy.settings.id: this could be a number or text"},
		{"policy:\n  settings:\n    sampling: no", "3: policy.settings.sampling: this could be a switch or text"},
		{"policy:\n  settings: [a]", "2: policy.settings: expected keys"},
		{"policy: {settings: {read_only: [token:ci]}}", "1: inside { }, put quotes around text with a colon"},
		{"auth:\n  password: a\tb", "2: there is a tab inside this value"},
		{"upstreams: {}", "1: upstreams: there is no upstream"},
		{"upstreams:\n  a/b: {type: mcp, command: [x]}", "2: upstreams.a/b: the name becomes part of a URL"},
		{"upstreams:\n  a: {url: x}", "2: upstreams.a.type: this is missing"},
		{"upstreams:\n  a: {type: mpc}", `2: upstreams.a.type: unknown type; did you mean "mcp"?`},
		{app + "    ur: http://127.0.0.1:1", `4: upstreams.a: unknown key "ur"; did you mean "url"?`},
		{app + "    command: npx some-server", "4: upstreams.a.command: expected a list"},
		{web + "    project_dir: /x", `5: upstreams.a: unknown key "project_dir"`},
		{web + "    prefix: a.b", "5: upstreams.a.prefix: clients refuse"},
		{web + "    prefix: " + strings.Repeat("a", 25), "5: upstreams.a.prefix: clients refuse"},
	} {
		text := test.text
		if !strings.HasPrefix(text, "upstreams") {
			text += "\n" + oneUpstream
		}
		_, err := load(text)
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml:") || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got: %v\nwant only: %s", test.text, err, test.want)
		}
	}
}

func TestMistakesComeTogetherInOrder(t *testing.T) {
	_, err := load("timezone: Mars\nlimits: {request_bytes: lots}\nauthh: {}\n" + oneUpstream)
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 3 {
		t.Fatalf("got %v", err)
	}
	for i, line := range lines {
		if !strings.HasPrefix(line, fmt.Sprintf("p.yaml:%d: ", i+1)) {
			t.Errorf("mistake %d is %s", i+1, line)
		}
	}
}

func TestMistakesQuoteNoSecret(t *testing.T) {
	const app = "upstreams:\n  a:\n    type: mcp\n"
	for _, text := range []string{
		"auth:\n  password: hunter2\n   refresh_grace: 5m",
		"auth:\n  password: \"hunter2",
		"auth:\n  password: \"hunter2\\q\"",
		"auth:\n  password: hunter2: x",
		"auth:\n  password: *hunter2",
		"auth:\n  password: &hunter2 and some more words",
		"auth:\n  password: !hunter2 and some more words",
		"auth:\n  password: @hunter2",
		"auth:\n  password: {hunter2}",
		"auth:\n  password: [hunter2]",
		"auth:\n  password: ${hunter2",
		"auth:\n  password hunter2",
		"auth: {password:hunter2}",
		"auth: {password: a,hunter2}",
		"auth:\n  pasword: hunter2",
		app + "    url: https://me:hunter2@example.com",
		app + "    url: https://example.com:hunter2/?key=hunter2",
		app + "    url: https://example.com\n    headers: {X-Key: a,hunter2}",
		app + "    command: [x]\n    env: [KEY=hunter2]",
	} {
		if !strings.HasPrefix(text, "upstreams") {
			text = oneUpstream + text
		}
		if _, err := load(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestOutsizeFilesAreRefused(t *testing.T) {
	aliases := "policy:\n  settings:\n    a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		aliases += fmt.Sprintf("    a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for text, want := range map[string]string{
		aliases:                             "aliases expand",
		"a: " + strings.Repeat("[", 20_000): "nested",
		strings.Repeat("- ", 20_000):        "nested",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everything)
	f.Add(oneUpstream + "policy: {settings: {a: &a [1, {b: ~}], c: *a, <<: {d: 1e3}}}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := load(text)
		if err != nil && !strings.HasPrefix(err.Error(), "p.yaml:") {
			t.Errorf("a mistake without its position: %v", err)
		}
		if err == nil && len(c.Policy.Settings) > 0 && !json.Valid(c.Policy.Settings) {
			t.Errorf("settings are not JSON: %s", c.Policy.Settings)
		}
	})
}
