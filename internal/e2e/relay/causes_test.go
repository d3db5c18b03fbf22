package relay

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestACauseIsMaskedBeforePolicyHasDecided(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("prompts/list", func(c *rawCall) {
		c.json(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":-32603,"message":"no access with SEKRET-1"}}`)
	})
	options := withPolicy(app.config()+"policy: {paths: [policy], trial: [trial]}\n", `package postern.request
		mask contains {"pattern": "SEKRET-[0-9]+"}
		deny contains {"rule": "big", "message": "No."} if { input.action.name == "write"; to_number(input.action.arguments.text) > 5 }`)
	options.Files["trial/tried.rego"] = `package postern.request
		deny contains {"rule": "tried", "message": "No."} if to_number(input.action.arguments.text) > 5`
	s := harness.Start(t, options)
	client := newRawClient(t, s, harness.Revision2026)
	got := client.ask("prompts/get", `{"name":"any"}`)
	contains(t, got.text(), "no access with [postern:redacted]")
	equal(t, "a call that fails on trial", client.call("read", `{"text":"SEKRET-2"}`).text(), "done")
	contains(t, s.WaitAudit("trial", 1)[0].Text("error"), "to_number")
	equal(t, "a call that fails in policy", client.call("write", `{"text":"SEKRET-3"}`).rule(), "policy-error")
	harness.Eventually(t, "the cause in the log", func() bool { return strings.Contains(s.Log(), "to_number") })
	lacks(t, auditText(s)+s.Log(), "SEKRET-")
}
