package relay

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func callOf(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
}

func TestMalformedRequestsReachNobody(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, harness.Options{Config: app.config() + "limits: {request_bytes: 64KiB}"})
	client := newRawClient(t, s, harness.Revision2025)
	good := callOf(`{"name":"write","arguments":{"text":"a"}}`)
	for name, c := range map[string]struct {
		body, header string
		status       int
		says         string
	}{
		"a batch":               {"[" + good + "]", "", 400, "Batches"},
		"two messages":          {good + good, "", 400, "not valid JSON"},
		"nothing":               {"", "", 400, "not valid JSON"},
		"a repeated key":        {callOf(`{"name":"read","name":"write"}`), "", 400, "repeated"},
		"an escaped repeat":     {callOf(`{"name":"write","arguments":{"text":"a","\u0074ext":"b"}}`), "", 400, "repeated"},
		"Name beside name":      {callOf(`{"name":"read","Name":"write"}`), "", 400, "only in case"},
		"Method beside method":  {`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`, "", 400, "only in case"},
		"a long s in arguments": {callOf(`{"name":"write","argumentſ":{}}`), "", 400, "only in case"},
		"Text beside text":      {callOf(`{"name":"write","arguments":{"text":"a","Text":"b"}}`), "", 200, "only in case"},
		"a method in capitals":  {`{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"write"}}`, "", 200, "Method not found"},
		"a method with a space": {`{"jsonrpc":"2.0","id":1,"method":"tools/call ","params":{"name":"write"}}`, "", 200, "Method not found"},
		"a call without an id":  {`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"write"}}`, "", 400, "needs an"},
		"invalid UTF-8":         {callOf("{\"name\":\"write\",\"arguments\":{\"text\":\"\xff\"}}"), "", 400, "UTF-8"},
		"half a surrogate pair": {callOf(`{"name":"write","arguments":{"text":"\ud800"}}`), "", 400, "UTF-8"},
		"deep nesting":          {callOf(`{"name":"write","arguments":{"a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}}`), "", 400, "deeper than 64"},
		"a long number":         {callOf(`{"name":"write","arguments":{"a":` + strings.Repeat("1", 101) + `}}`), "", 400, "100 characters"},
		"a huge exponent":       {callOf(`{"name":"write","arguments":{"a":1e999999999}}`), "", 400, "exponent"},
		"too many bytes":        {callOf(`{"name":"write","arguments":{"text":"` + strings.Repeat("a", 65<<10) + `"}}`), "", 413, "limits.request_bytes"},
		"arguments in a list":   {callOf(`{"name":"write","arguments":["a"]}`), "", 200, "must be an object"},
		"a name that is a list": {callOf(`{"name":["write"]}`), "", 200, "must be a string"},
		"a wrong type":          {callOf(`{"name":"write","arguments":{"text":5}}`), "", 200, "want string"},
		"a form":                {good, "Content-Type: text/plain", 415, "application/json"},
		"another Mcp-Name":      {good, "Mcp-Name: read", 400, "-32020"},
		"another Mcp-Method":    {good, "Mcp-Method: tools/list", 400, "-32020"},
		"an unknown revision":   {good, "MCP-Protocol-Version: 1999-01-01", 400, "-32022"},
	} {
		got := client.post(c.body, cmp.Or(c.header, "X-Case: "+name))
		if got.Status != c.status || !strings.Contains(got.Body, c.says) {
			t.Errorf("%s: %d %s", name, got.Status, got.Body)
		}
		equal(t, name+": the audited outcome", lastCall(s).Text("outcome"), "denied")
	}
	modern := newRawClient(t, s, harness.Revision2026)
	for _, header := range []string{"Mcp-Name: read", "Mcp-Name: ", "Mcp-Method: tools/list", "MCP-Protocol-Version: 2025-11-25"} {
		got := modern.call("write", `{}`, header)
		equal(t, header, fmt.Sprint(got.Status, " ", got.code()), "400 -32020")
	}
	equal(t, "calls at the app", len(app.calls("tools/call")), 0)
	equal(t, "the well-formed twin", client.post(good).text(), "done")
	equal(t, "the 2026 twin", modern.call("write", `{}`).text(), "done")
}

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
	equal(t, "calls at the app, none of them twice", len(app.calls("tools/call")), len(answers))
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
	listener, err := net.Listen("tcp", a.addr)
	if err != nil {
		a.t.Fatal(err)
	}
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
