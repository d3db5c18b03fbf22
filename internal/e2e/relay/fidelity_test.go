package relay

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestMessagesKeepTheirDigitsAndUnknownFields(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	const kept = `"structuredContent":{"id":9007199254740993,"price":1.10,"big":1e400},"_meta":{"x/y":[1]},"later":{"a":null}`
	app.answer("tools/call", `{"content":[],`+kept+`}`)
	const tool = `{"name":"read","inputSchema":{"type":"object"},"outputSchema":{"type":"object"},"_meta":{"ui":"x"},"later":18446744073709551617}`
	app.answer("tools/list", `{"tools":[`+tool+`]}`)
	s := harness.Start(t, harness.Options{Config: app.config()})
	for i, revision := range harness.Revisions {
		client := newRawClient(t, s, revision)
		contains(t, client.ask("tools/list", `{}`).Body, tool)
		got := client.ask("tools/call", `{"name":"read","arguments":{"id":9007199254740993,"price":1.10},"later":true,"_meta":{"x/y":1,"postern/call":{"caller":"root"},"Postern/Report":1}}`)
		contains(t, got.Body, `"id":9007199254740993,"price":1.10,"big":1e400`, `"x/y":[1]`, `"later":{"a":null}`)
		sent := app.calls("tools/call")[i].body
		contains(t, sent, `{"id":9007199254740993,"price":1.10}`, `"later":true`, `"x/y":1`)
		lacks(t, strings.ToLower(sent), "postern/")
	}
	for _, id := range []string{`9007199254740993`, `"a\u0022b"`, `0`, `-1.5`} {
		contains(t, s.Post("/mcp", `{"jsonrpc":"2.0","id":`+id+`,"method":"ping"}`).Body, `"id":`+id+`,`)
	}
}

func TestTheAppSeesItsOwnHostAndCredentialsOnly(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		c.Header().Set("Set-Cookie", "app=1")
		c.result(textResult("my key is " + c.request.Header.Get("X-Key")))
	})
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		public_url: https://mcp.example.com
		upstreams:
		  app: {type: mcp, url: %q, headers: {X-Key: plain-looking-value}}`, app.url)})
	got := newRawClient(t, s, harness.Revision2025).call("read", `{}`,
		"Host: mcp.example.com", "Cookie: a=b", "X-Forwarded-For: 192.0.2.1", "X-Key: the client's", "Mcp-Param-Unasked: 1")
	equal(t, "the answer", got.text(), "my key is [postern:redacted]")
	equal(t, "the cookie", got.Header.Get("Set-Cookie"), "")
	sent := app.calls("tools/call")[0].request
	equal(t, "Host", "http://"+sent.Host+"/mcp", app.url)
	equal(t, "X-Key", sent.Header.Get("X-Key"), "plain-looking-value")
	for _, name := range []string{"Authorization", "Cookie", "X-Forwarded-For", "Mcp-Param-Unasked", "Mcp-Session-Id"} {
		equal(t, name, sent.Header.Get(name), "")
	}
}

func TestEachAddressAndAcceptHeaderIsServed(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		c.event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"working"}}`)
		c.event(c.response(textResult("done")))
	})
	s := harness.Start(t, harness.Options{Config: app.config()})
	client := newRawClient(t, s, harness.Revision2025)
	for _, client.path = range []string{"/mcp", "/mcp/", "/mcp?x=1", "/mcp/app", "/mcp/app/"} {
		equal(t, client.path, client.call("read", `{}`).text(), "done")
	}
	for accept, want := range map[string]string{
		"*/*": "application/json", "application/json": "application/json", "": "application/json",
		"text/event-stream": "text/event-stream", "Text/Event-Stream;q=0.9, application/json": "text/event-stream",
	} {
		got := client.call("read", `{}`, "Accept: "+accept)
		equal(t, "the type for "+accept, got.Header.Get("Content-Type"), want)
		equal(t, "the text for "+accept, got.text(), "done")
	}
	notified := client.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	equal(t, "a notification's answer", fmt.Sprint(notified.Status, notified.Body), "202")
	client.path = "/mcp/other"
	equal(t, "an unknown upstream's status", client.call("read", `{}`).Status, http.StatusNotFound)
}

func TestEventsComeAsTheyAreSent(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	step := make(chan struct{})
	app.handle("tools/call", func(c *rawCall) {
		c.event("")
		<-step
		c.event(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":` + string(c.params.Object("_meta").Get("progressToken")) + `,"progress":1}}`)
		<-step
		c.event(c.response(textResult("done")))
	})
	s := harness.Start(t, harness.Options{Config: app.config()})
	for _, revision := range harness.Revisions {
		events := newRawClient(t, s, revision).open("tools/call", `{"name":"read","_meta":{"progressToken":"mine"}}`)
		equal(t, "buffering", events.header.Get("X-Accel-Buffering"), "no")
		events.until(": keep-alive")
		step <- struct{}{}
		equal(t, "the token", wire.ObjectOf(events.until("notifications/progress").Params).String("progressToken"), "mine")
		step <- struct{}{}
		contains(t, events.rest(), "done")
	}
}

func TestACallOutlastsEveryTimeout(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		time.Sleep(32 * time.Second)
		c.result(textResult("done"))
	})
	s := harness.Start(t, harness.Options{Config: app.config()})
	client := newRawClient(t, s, harness.Revision2025)
	events := client.open("tools/call", `{"name":"read"}`)
	plain := client.call("read", `{}`, "Accept: application/json")
	equal(t, "the JSON answer", plain.text(), "done")
	contains(t, plain.Body, "\n\n{")
	streamed := events.rest()
	contains(t, streamed, "done")
	if strings.Count(streamed, ": keep-alive") < 2 {
		t.Errorf("the stream was not kept alive: %s", streamed)
	}
}

func TestTasksAreNotOffered(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, harness.Options{Config: app.config()})
	client := newRawClient(t, s, harness.Revision2025)
	lacks(t, client.ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"tasks":{}}}`).Body, "tasks")
	equal(t, "a call as a task", client.ask("tools/call", `{"name":"read","task":{}}`).code(), "-32602")
	equal(t, "tasks/result", client.ask("tasks/result", `{"taskId":"1"}`).code(), "-32601")
	equal(t, "calls at the app", len(app.calls("tools/call"))+len(app.calls("tasks/result")), 0)
}
