package apps

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

func TestSecretsAreToldFromSettings(t *testing.T) {
	random := strings.Repeat("k3Yx", 6)
	t.Setenv("BOARD_TOKEN", "from-variable")
	t.Setenv("BOARD_TOOLS", "merge_requests")
	t.Setenv("OTHER_PASSWORD", "of-another")
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "all_proxy"} {
		t.Setenv(name, "")
	}
	engine, err := policy.Load(policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const web, child = `type: mcp, url: "http://127.0.0.1:1`, `type: mcp, command: [x`
	for keys, want := range map[string][]string{
		web + `/mcp?tools=web_search"`:                                                              nil,
		web + `/mcp?tools=web_search&exaApiKey=a+b%2Fc;d"`:                                          {"a b/c;d", "a+b/c;d"},
		web + `/mcp?` + random + `"`:                                                                {random},
		web + `/s/` + random + `/mcp"`:                                                              {random},
		web + `/projects/` + random + `/mcp"`:                                                       nil,
		web + `/${BOARD_TOKEN}/mcp"`:                                                                {"from-variable"},
		web + `", headers: {X-Toolsets: merge_requests, X-Key: simple}`:                             {"simple"},
		web + `", headers: {X-Board: "v1 ${BOARD_TOKEN}"}`:                                          {"from-variable"},
		web + `", headers: {X-Board: by-name}, secrets: [x-board]`:                                  {"by-name"},
		web + `", headers: {X-Key: a-setting}, not_secrets: [X-Key]`:                                nil,
		web + `", oauth: {token_url: "https://id.test", client_id: postern, client_secret: simple}`: {"simple"},

		child + `], env: {GITLAB_TOOLSETS: "${BOARD_TOOLS}", GITLAB_TOKEN: simple}`:  {"simple"},
		child + `, --api-key, simple, --toolsets, merge_requests, "--token=other1"]`: {"other1", "simple"},
		child + `, --auth, --read-only, -e, DB_PASSWORD=simple]`:                     {"simple"},
		child + `, "postgres://app:hunter22@db/app"]`:                                {"hunter22", "postgres://app:hunter22@db/app"},
		child + `, --db, by-name], secrets: [--db]`:                                  {"by-name"},
		child + `, "${BOARD_TOOLS}"], secrets: [BOARD_TOOLS]`:                        {"merge_requests"},

		`type: kanna, url: "http://127.0.0.1:1", password: simple`:                                                  {"simple"},
		`type: nats, url: "nats://a", subjects: [a], token: simple, logins: [{callers: [password], token: other1}]`: {"other1", "simple"},
	} {
		c, err := load(t, "upstreams: {app: {"+keys+`}, app2: {type: mcp, command: ["${OTHER_PASSWORD}"]}}`)
		if err != nil {
			t.Fatal(err)
		}
		got := SecretsOf(c.Upstreams["app"], engine.Current())
		if texts := slices.Compact(slices.Sorted(slices.Values(got.Texts))); !slices.Equal(texts, want) {
			t.Errorf("%s: got %q, want %q", keys, texts, want)
		}
		if shown := fmt.Sprint(got.Masked, got.Settings); slices.ContainsFunc(want, func(text string) bool { return strings.Contains(shown, text) }) {
			t.Errorf("%s: check would show %s", keys, shown)
		}
	}
}

func TestMistakesInTheNamesOfSecrets(t *testing.T) {
	for keys, want := range map[string]string{
		"secrets: [hunter22]":              "upstreams.app.secrets.0: nothing here has that name",
		"not_secrets: [DB, DBB]":           "upstreams.app.not_secrets.1: nothing here has that name",
		"secrets: [DB], not_secrets: [DB]": "in both",
	} {
		_, err := load(t, "upstreams: {app: {type: mcp, command: [x], env: {DB: hunter22}, "+keys+"}}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

// A reload keeps an upstream whose entry is equal, and with it the roots that it trusts.
func TestAChangedCAFileChangesTheEntry(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ca.pem")
	for _, keys := range []string{`type: mcp, url: "https://a.test"`, `type: nats, url: "tls://a.test", subjects: [a]`} {
		entry := func(roots string) any {
			if err := os.WriteFile(file, []byte(roots), 0o600); err != nil {
				t.Fatal(err)
			}
			c, err := load(t, "upstreams: {app: {"+keys+", ca_file: "+file+"}}")
			if err != nil {
				t.Fatal(err)
			}
			return c.Upstreams["app"]
		}
		if before := entry("old and new"); !reflect.DeepEqual(before, entry("old and new")) || reflect.DeepEqual(before, entry("new")) {
			t.Errorf("%s: the entry does not follow the file", keys)
		}
	}
}
