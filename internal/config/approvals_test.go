package config

import (
	"strings"
	"testing"
	"time"
)

func TestApprovalsAndNotify(t *testing.T) {
	const app = "upstreams: {a: {type: mcp, url: \"http://127.0.0.1:1/mcp\"}}\n"
	expect(t, "default wait", mustLoad(t, app).Approvals.ClientWait(), 45*time.Second)
	c := mustLoad(t, app+"approvals: {wait: 0s}\nnotify: {webhook: \"https://ntfy.test/topic\", format: Ntfy}")
	expect(t, "wait", c.Approvals.ClientWait(), time.Duration(0))
	expect(t, "format", c.Notify.Format, "ntfy")

	for text, want := range map[string]string{
		`approvals: {wait: 24h}`:                                              "approvals.wait: expected a time from 0s to 1h",
		`notify: {format: slack}`:                                             "notify.webhook: expected an http or https URL",
		`notify: {webhook: hooks.test/private}`:                               "notify.webhook: expected an http or https URL",
		`notify: {webhook: "https://h.test/private", format: teams}`:          "expected json, ntfy or slack",
		`notify: {webhook: "https://ntfy.test/", format: ntfy}`:               "ends in the topic",
		`notify: {webhook: "https://h.test/x", format: slack, secret: shush}`: "Slack takes no secret",
	} {
		if _, err := load(app + text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
