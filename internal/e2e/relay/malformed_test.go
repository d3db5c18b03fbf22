package relay

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestUnusableAnswersAreNeverPassedOn(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, harness.Options{Config: app.config() + "limits: {response_bytes: 64KiB}"})
	client := newRawClient(t, s, harness.Revision2025)
	answers := map[string]func(*rawCall){
		"not valid JSON":        func(c *rawCall) { c.json(`{"LEAK`) },
		"not the response":      func(c *rawCall) { c.json(`{"jsonrpc":"2.0","id":"other","result":{"a":"LEAK"}}`) },
		"neither JSON nor":      func(c *rawCall) { fmt.Fprint(c, "<html>LEAK</html>") },
		"limits.response_bytes": func(c *rawCall) { c.event(c.response(textResult(strings.Repeat("LEAK", 20<<10)))) },
		"HTTP 500":              func(c *rawCall) { http.Error(c, "LEAK", http.StatusInternalServerError) },
		"stopped before":        func(c *rawCall) { c.event("") },
		"connection broke":      func(*rawCall) { panic(http.ErrAbortHandler) },
	}
	for says, handler := range answers {
		app.handle("tools/call", handler)
		got := client.call("write", `{}`)
		if got.Status != http.StatusOK || !got.result.True("isError") {
			t.Errorf("%s: %d %s", says, got.Status, got.Body)
		}
		contains(t, got.text(), `"app"`, says, "may have run")
		lacks(t, got.Body, "LEAK")
		equal(t, says+": the outcome", lastCall(s).Text("outcome"), "unknown")
	}
	equal(t, "calls at the app, none of them twice", len(app.calls()), len(answers))
	app.answer("tools/call", textResult("done"))
	equal(t, "the next call", client.call("write", `{}`).text(), "done")
}

// movableApp is an address whose app can stop and be replaced.
type movableApp struct {
	t       *testing.T
	addr    string
	running atomic.Pointer[httptest.Server]
}

func newMovableApp(t *testing.T) *movableApp {
	a := &movableApp{t: t, addr: harness.FreeAddr(t)}
	t.Cleanup(a.stop)
	return a
}

func (a *movableApp) url() string { return "http://" + a.addr + "/mcp" }

func (a *movableApp) start(handler http.Handler) {
	a.t.Helper()
	a.stop()
	listener := harness.Listen(a.t, a.addr)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	// A call that meets a connection in the moment that it closes may not be sent again.
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	a.running.Store(server)
}

func (a *movableApp) stop() {
	if server := a.running.Swap(nil); server != nil {
		server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
	}
}

func TestAnUpstreamThatIsDownCostsNoLimitAndIsPickedUpAgain(t *testing.T) {
	t.Parallel()
	app, place := newRawApp(t), newMovableApp(t)
	s := harness.Start(t, withPolicy(upstreamsOf(place.url()), `package postern.request
		limit contains {"rule": "two", "key": "all", "max": 2} if input.action.name == "write"`))
	client := newRawClient(t, s, harness.Revision2026)
	for range 2 {
		for range 3 {
			got := client.call("write", `{}`)
			contains(t, got.text(), `"app"`, "cannot be reached", "Check that the app is running")
			lacks(t, got.text(), "may have run")
			equal(t, "the outcome", lastCall(s).Text("outcome"), "error")
		}
		place.start(app)
		equal(t, "the call once it is up", client.call("write", `{}`).text(), "done")
		place.stop()
	}
	place.start(app)
	equal(t, "the third call", client.call("write", `{}`).rule(), "two")
}

func TestACallThatNeverEndsIsCancelled(t *testing.T) {
	t.Parallel()
	app := newServer()
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q, call_timeout: 3s}", harness.Serve(t, only2025(app)))})
	client := newRawClient(t, s, harness.Revision2025)
	contains(t, client.call("wait", `{}`).text(), "after 3s", "call_timeout")
	harness.Eventually(t, "the app to stop", func() bool { return app.cancelled.Load() == 1 })
	equal(t, "the next call", client.call("echo", `{"a":1}`).text(), `{"a":1}`)
}
