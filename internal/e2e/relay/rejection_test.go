package relay

import (
	"net/http"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestACallThatNoHandlerSawCostsNoLimit(t *testing.T) {
	t.Parallel()
	for _, revision := range harness.Revisions {
		app := newRawApp(t)
		s := harness.Start(t, withPolicy(app.config(), oneWrite))
		client := newRawClient(t, s, revision)
		for _, status := range []int{http.StatusNotFound, http.StatusMethodNotAllowed} {
			app.handle("tools/call", func(c *rawCall) { c.WriteHeader(status) })
			got := client.call("write", `{}`)
			contains(t, got.text(), "Check that its url")
			lacks(t, got.text(), "may have run")
			equal(t, "the outcome", lastCall(s).Text("outcome"), "error")
		}
		// A handler that fails halfway may well answer 400.
		app.handle("tools/call", func(c *rawCall) { c.WriteHeader(http.StatusBadRequest) })
		contains(t, client.call("write", `{}`).text(), "may have run")
		equal(t, "the next call", client.call("write", `{}`).rule(), "one")
	}
}

func TestARefusedHandshakeCostsNoLimit(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, withPolicy(app.config(), oneWrite))
	served := newRawClient(t, s, harness.Revision2026)
	equal(t, "a read", served.call("read", `{}`).text(), "done")
	app.handle("initialize", func(c *rawCall) {
		c.json(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":-32603,"message":"no room"}}`)
	})
	other := newRawClient(t, s, harness.Revision2026)
	other.capabilities = `{}` // so that it needs a session of its own
	contains(t, other.call("write", `{}`).text(), "refused the handshake", "no room")
	equal(t, "the one write", served.call("write", `{}`).text(), "done")
}
