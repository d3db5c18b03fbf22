package relay

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	maskSekret = "mask contains {\"pattern\": `SEKRET-[0-9]+`}"
	accepted   = `{"action":"accept","content":{"name":"%s"}}`
)

func TestAnElicitationIsAnsweredInEveryPair(t *testing.T) {
	eachPair(t, maskSekret, func(t *testing.T, p pair) {
		session := p.connect(&mcp.ClientOptions{ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			equal(t, "the question", r.Params.Message, "Your name? [postern:redacted]")
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "there"}}, nil
		}})
		equal(t, "the answer", harness.Text(harness.Call(t, session, "greet", nil)), "hello there")
		event := lastCall(p.Server)
		equal(t, "the record", event.Text("tool")+" "+event.Text("outcome")+" "+event.Text("protocol"), "greet ok "+p.revision)
	})
}

func continuing(first answer, arguments, name string) string {
	return `{"name":"greet","arguments":` + arguments + `,"requestState":` + string(first.result.Get("requestState")) +
		`,"inputResponses":{"question1":` + fmt.Sprintf(accepted, name) + `}}`
}

func TestASecondCallerCannotAnswerOrCancelAQuestion(t *testing.T) {
	var tokens atomic.Int64
	eachPair(t, "", func(t *testing.T, p pair) {
		stranger := bearer(p.Token(fmt.Sprint("stranger", tokens.Add(1))))
		owner, other := p.raw(t), p.raw(t, stranger)
		before := p.app.greeted.Load()
		cancellation := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
		if p.revision == harness.Revision2026 {
			first := owner.call("greet", `{"a":1}`)
			lacks(t, first.Body, "the app's state")
			equal(t, "another's state", other.ask("tools/call", continuing(first, `{"a":1}`, "thief")).code(), "-32602")
			equal(t, "other arguments", owner.ask("tools/call", continuing(first, `{"a":2}`, "thief")).code(), "-32602")
			other.post(cancellation)
			equal(t, "greetings so far", p.app.greeted.Load(), before)
			equal(t, "the owner's answer", owner.ask("tools/call", continuing(first, `{ "a": 1 }`, "owner")).text(), "hello owner")
			return
		}
		events := owner.open("tools/call", `{"name":"greet"}`)
		reply := `{"jsonrpc":"2.0","id":` + string(events.until("elicitation/create").ID) + `,"result":` + accepted + `}`
		equal(t, "in another's own session", other.post(fmt.Sprintf(reply, "thief")).Status, http.StatusForbidden)
		equal(t, "in the same caller's other session", p.raw(t).post(fmt.Sprintf(reply, "thief")).Status, http.StatusForbidden)
		equal(t, "in the owner's session", owner.post(fmt.Sprintf(reply, "thief"), stranger).Status, http.StatusNotFound)
		other.post(cancellation)
		owner.post(cancellation, stranger)
		equal(t, "greetings so far", p.app.greeted.Load(), before)
		equal(t, "the owner's answer", owner.post(fmt.Sprintf(reply, "owner")).Status, http.StatusAccepted)
		contains(t, events.rest(), "hello owner")
	})
}

func TestAContinuationIsChargedOnceAndCannotBeReplayedPastALimit(t *testing.T) {
	t.Parallel()
	app := newServer()
	s := harness.Start(t, withPolicy(upstreamsOf(harness.Serve(t, only2026(app))), `package postern.request
		limit contains {"rule": "once", "key": "all", "max": 1} if input.action.name == "greet"`))
	client := newRawClient(t, s, harness.Revision2026)
	first := client.call("greet", `{}`)
	firstID := lastCall(s).Text("call_id")
	equal(t, "the continuation", client.ask("tools/call", continuing(first, `{}`, "once")).text(), "hello once")
	equal(t, "its call id", lastCall(s).Text("call_id"), firstID)
	equal(t, "a replay", client.ask("tools/call", continuing(first, `{}`, "twice")).rule(), "once")
	s.Restart()
	equal(t, "a replay after a restart", client.ask("tools/call", continuing(first, `{}`, "twice")).rule(), "once")
	equal(t, "greetings", app.greeted.Load(), 1)
}

func TestProgressAndCancellationCrossEveryPair(t *testing.T) {
	eachPair(t, maskSekret, func(t *testing.T, p pair) {
		events := p.raw(t).open("tools/call", `{"name":"progress","arguments":{"a":"SEKRET-1"},"_meta":{"progressToken":"mine"}}`)
		contains(t, events.rest(), `"progressToken":"mine"`, "[postern:redacted]", `"done"`)

		waiting, cancelled := p.app.waiting.Load(), p.app.cancelled.Load()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		session := p.connect(nil)
		go session.CallTool(ctx, &mcp.CallToolParams{Name: "wait"}) //nolint:errcheck // it is cancelled
		harness.Eventually(t, "the call to arrive", func() bool { return p.app.waiting.Load() > waiting })
		cancel()
		harness.Eventually(t, "the app to stop", func() bool { return p.app.cancelled.Load() > cancelled })
	})
}

func TestChangeNoticesCrossEveryPair(t *testing.T) {
	var added atomic.Int64
	eachPair(t, "", func(t *testing.T, p pair) {
		client := p.raw(t)
		var events *stream
		if p.revision == harness.Revision2026 {
			events = client.open("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["`+watched+`"]}}`)
			contains(t, string(events.until("acknowledged").Params), watched, `"toolsListChanged":true`, `subscriptionId":1`)
		} else {
			events = client.open("", "")
			if got := client.ask("resources/subscribe", `{"uri":"`+watched+`"}`); got.result == nil {
				t.Fatalf("subscribing: %s", got.Body)
			}
		}
		client.call("touch", `{}`)
		equal(t, "the resource", wire.ObjectOf(events.until("resources/updated").Params).String("uri"), watched)
		name := fmt.Sprint("added", added.Add(1))
		p.app.tool(name, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say("new"), nil })
		events.until("tools/list_changed")
		equal(t, "the new tool, before any list", client.call(name, `{}`).text(), "new")
	})
}

func TestBridgedAnswersHaveTheClientsShape(t *testing.T) {
	eachPair(t, `deny contains {"rule": "no", "message": "No."} if input.action.arguments.refuse`, func(t *testing.T, p pair) {
		client := p.raw(t)
		equal(t, "a refusal", client.call("echo", `{"refuse":true}`).rule(), "no")
		list, missing := client.ask("tools/list", `{}`), client.ask("resources/read", `{"uri":"test://absent"}`)
		if p.revision == harness.Revision2026 {
			contains(t, list.Body, `"resultType":"complete"`, `"ttlMs":`, `"cacheScope":"private"`)
			contains(t, client.ask("server/discover", `{}`).Body, `"supportedVersions":["2026-07-28"`, `"tools":{`)
			equal(t, "a missing resource", missing.code(), "-32602")
		} else {
			lacks(t, list.Body, "resultType")
			equal(t, "a missing resource", missing.code(), "-32002")
		}
	})
}

func TestSessionsAreSealedToTheirCaller(t *testing.T) {
	t.Parallel()
	place, app := newMovableApp(t), newServer()
	place.start(only2025(app))
	s := harness.Start(t, harness.Options{Config: upstreamsOf(place.url())})
	client := newRawClient(t, s, harness.Revision2025)
	own := client.call("session", `{}`).text()
	lacks(t, strings.Join(client.headers, ""), own)
	starts := len(s.Audit("start"))
	equal(t, "another caller", client.call("session", `{}`, bearer(s.Token("other"))).Status, http.StatusNotFound)
	equal(t, "the app's own id", client.call("session", `{}`, "Mcp-Session-Id: "+own).Status, http.StatusNotFound)
	equal(t, "calls that left", len(s.Audit("start")), starts)
	s.Restart()
	equal(t, "the session after Postern's restart", client.call("session", `{}`).text(), own)

	place.start(only2025(app))
	equal(t, "after the app's restart", client.call("session", `{}`).Status, http.StatusNotFound)
	client = newRawClient(t, s, harness.Revision2025)
	events := client.open("", "")
	equal(t, "DELETE", s.Do(http.MethodDelete, "/mcp", "", append(client.headers, bearer(harness.Password))...).Status, http.StatusNoContent)
	events.rest()
	equal(t, "after DELETE", client.call("session", `{}`).Status, http.StatusNotFound)
	equal(t, "GET without a session", s.Do(http.MethodGet, "/mcp", "", bearer(harness.Password)).Status, http.StatusMethodNotAllowed)
}

func TestAStreamEndsWithItsCallersRights(t *testing.T) {
	t.Parallel()
	app := newServer()
	s := harness.Start(t, withPolicy(upstreamsOf(harness.Serve(t, only2026(app))), "package postern.request"))
	listen := func(headers ...string) *stream {
		events := newRawClient(t, s, harness.Revision2026, headers...).open("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["`+watched+`"]}}`)
		events.until("acknowledged")
		return events
	}
	revoked, denied, kept := listen(bearer(s.Token("revoked"))), listen(bearer(s.Token("denied"))), listen()
	s.MustRun("token", "revoke", "revoked")
	revoked.rest()
	s.WriteFile("policy/test.rego", "package postern.request\ndeny contains {\"rule\": \"out\", \"message\": \"Out.\"} if input.caller.id == \"token:denied\"")
	s.Reload()
	newRawClient(t, s, harness.Revision2026).call("touch", `{}`)
	lacks(t, denied.rest(), "updated")
	kept.until("updated")
}
