package config

import (
	"strings"
	"testing"
	"time"
)

func TestKannaUpstream(t *testing.T) {
	c := mustLoad(t, `upstreams: {k: {type: kanna, url: "http://127.0.0.1:3210/", password: hunter22, attribute: true, timeout: 5s}}`)
	k := c.Upstreams["k"]
	expect(t, "profile", k.Profile, "kanna")
	expect(t, "keys", k.App, &Kanna{URL: "http://127.0.0.1:3210/", Password: "hunter22", Attribute: true, Timeout: 5 * time.Second})
	expect(t, "secrets", k.App.Secrets(), []string{"hunter22"})

	for keys, want := range map[string]string{
		`password: x`:                       "upstreams.k.url: this is missing",
		`url: "ws://127.0.0.1:3210/ws"`:     "expected a URL that starts with http://",
		`url: "http://127.0.0.1:3210/mcp"`:  "`type: mcp` with `profile: kanna`",
		`url: "http://127.0.0.1:3210/chat"`: "address alone: http://127.0.0.1:3210",
	} {
		if _, err := load("upstreams: {k: {type: kanna, " + keys + "}}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
