package proxy_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func callOf(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
}

func TestMalformedRequestsReachNobody(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{}, app)
		client := s.connect(wire.Legacy)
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
			"too many bytes":        {callOf(`{"name":"write","arguments":{"text":"` + strings.Repeat("a", 4<<20) + `"}}`), "", 413, "limits.request_bytes"},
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
		modern := s.connect(wire.Modern)
		for _, header := range []string{"Mcp-Name: read", "Mcp-Name: ", "Mcp-Method: tools/list", "MCP-Protocol-Version: 2025-11-25"} {
			got := modern.call("write", `{}`, header)
			equal(t, header, fmt.Sprint(got.Status, " ", got.code()), "400 -32020")
		}
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		equal(t, "the well-formed twin", client.post(good).text(), "done")
		equal(t, "the 2026 twin", modern.call("write", `{}`).text(), "done")
	})
}

func TestWhatAClientSaysOfItselfIsBounded(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		client := start(t, setup{}, app).connect(wire.Modern)
		client.capabilities = `{"experimental":{"x":"` + strings.Repeat("x", 300<<10) + `"}}`
		contains(t, client.call("read", `{}`).text(), "capabilities", "256 KiB")
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		client.capabilities = `{"experimental":{"x":"` + strings.Repeat("x", 200<<10) + `"}}`
		equal(t, "a smaller one", client.call("read", `{}`).text(), "done")
	})
}

func TestEachAddressAndAcceptHeaderIsServed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			c.event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"working"}}`)
			c.result(textResult("done"))
		})
		s := start(t, setup{}, app)
		client := s.connect(wire.Legacy)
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
	})
}

func TestALongCallIsKeptAliveAndItsEventsComeAsTheyAreSent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			time.Sleep(20 * time.Second)
			c.event(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"mine","progress":1}}`)
			time.Sleep(20 * time.Minute)
			c.result(textResult("done"))
		})
		s := start(t, setup{}, app)
		for _, revision := range revisions {
			client := s.connect(revision)
			events, plain := client.open("tools/call", `{"name":"read"}`), client.open("tools/call", `{"name":"read"}`, "Accept: application/json")
			time.Sleep(21 * time.Second)
			contains(t, events.sofar(), ": keep-alive", `"progressToken":"mine"`)
			lacks(t, events.sofar(), "done")
			equal(t, "the streamed answer", events.answer().text(), "done")
			equal(t, "buffering", events.answer().Header.Get("X-Accel-Buffering"), "no")
			equal(t, "the JSON answer", plain.answer().text(), "done")
			contains(t, plain.answer().Body, "\n\n{")
		}
	})
}

func TestASessionIsItsCallersUntilItEnds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		client := start(t, setup{}, app).connect(wire.Legacy)
		notices := client.listen()
		equal(t, "another caller's use", client.call("read", `{}`, bearer("other")).Status, http.StatusNotFound)
		equal(t, "its own", client.call("read", `{}`).text(), "done")
		equal(t, "PUT", client.send(http.MethodPut, "").answer().Status, http.StatusMethodNotAllowed)
		equal(t, "DELETE", client.send(http.MethodDelete, "").answer().Status, http.StatusNoContent)
		equal(t, "a use after the end", client.call("read", `{}`).Status, http.StatusNotFound)
		time.Sleep(2 * time.Second)
		equal(t, "the stream's end", notices.ended(), true)
		equal(t, "calls at the app", len(app.calls("tools/call")), 1)
	})
}

func TestADrainRefusesNewCallsAndLetsOthersEnd(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			time.Sleep(time.Second)
			c.result(textResult("done"))
		})
		s := start(t, setup{}, app)
		old, modern := s.connect(wire.Legacy), s.connect(wire.Modern)
		underWay, oldNotices, modernNotices := old.open("tools/call", `{"name":"write"}`), old.listen(), modern.listen()
		s.Drain()
		equal(t, "a new call", modern.call("write", `{}`).Status, http.StatusServiceUnavailable)
		equal(t, "the call under way", underWay.answer().text(), "done")
		equal(t, "the streams that have ended", fmt.Sprint(modernNotices.ended(), oldNotices.ended()), "true false")
		equal(t, "the subscription's last word", string(modernNotices.answer().result.Bytes()), `{"_meta":{"io.modelcontextprotocol/subscriptionId":1},"resultType":"complete"}`)
		s.EndStreams()
		equal(t, "the 2025 stream's end", oldNotices.ended(), true)
	})
}
