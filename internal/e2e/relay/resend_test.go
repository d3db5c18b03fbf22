package relay

import (
	"net/http"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const oneWrite = `package postern.request
	limit contains {"rule": "one", "key": "all", "max": 1} if input.action.name == "write"`

func TestACallIsNotSentAgainWhenTheAppRefusesTheAnswerToItsPing(t *testing.T) {
	t.Parallel()
	for _, revision := range harness.Revisions {
		for _, status := range []int{http.StatusNotFound, http.StatusTooManyRequests} {
			app := newRawApp(t)
			app.handle("initialize", func(c *rawCall) {
				c.Header().Set("Mcp-Session-Id", "s")
				c.result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"raw","version":"1"}}`)
			})
			app.handle("tools/call", func(c *rawCall) {
				c.event(`{"jsonrpc":"2.0","id":"p","method":"ping"}`)
				<-c.request.Context().Done()
			})
			app.handle("", func(c *rawCall) { c.WriteHeader(status) })
			client := newRawClient(t, harness.Start(t, withPolicy(app.config(), oneWrite)), revision)
			got := client.call("write", `{}`)
			equal(t, "the status", got.Status, http.StatusOK)
			contains(t, got.text(), "may have run")
			equal(t, "the next call", client.call("write", `{}`).rule(), "one")
			equal(t, "calls at the app", len(app.calls()), 1)
		}
	}
}
