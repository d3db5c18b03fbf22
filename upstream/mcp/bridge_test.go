package mcp

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAnswersHaveTheClientsShape(t *testing.T) {
	eachPair(t, "", func(t *testing.T, f *fixture, _ *sdkApp, kind clientKind) {
		c := f.client(kind, "ann", `{}`)
		got := c.call("hello")
		equal(t, "the call", got.text()+" "+string(got.response.ID), "hello 1")
		if list := c.ask(wire.ListTools, `{}`).all; kind == modernClient {
			contains(t, list, `"resultType":"complete"`, `"ttlMs":`, `"cacheScope":`)
			contains(t, c.ask(wire.Discover, `{}`).all, `"2026-07-28"`, `"tools":{`, `"name":"sdk"`)
		} else {
			lacks(t, list, "resultType")
			equal(t, "a ping", string(c.ask(wire.Ping, `{}`).response.Result), "{}")
			equal(t, "the end of its session", f.End(t.Context(), &c.Client), nil)
		}
	})
}

func TestAQuestionIsAnswered(t *testing.T) {
	eachPair(t, "HTTP", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		equal(t, "the call", f.client(kind, "ann", canElicit).call("greet").text(), "hello ann")
		equal(t, "its runs", app.greeted.Load(), 1)
	})
}

func TestASuspendedCallIsItsCallersAndExpires(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := newSDKApp(t)
		f := overHTTP(t, app.legacyHTTP(), Options{})
		ann, bob := f.client(modernClient, "ann", canElicit), f.client(modernClient, "bob", canElicit)
		ann.ignores = true
		suspend := func() string {
			state := ann.call("greet").result().Get("requestState")
			return fmt.Sprintf(`{"name":"greet","requestState":%s,"inputResponses":{"question1":%s}}`, state, ann.answer())
		}
		first, second := suspend(), suspend()
		contains(t, bob.ask(wire.CallTool, first).text(), "was not run again")
		time.Sleep(suspendedFor - time.Second)
		equal(t, "just in time", ann.ask(wire.CallTool, first).text(), "hello ann")
		contains(t, ann.ask(wire.CallTool, first).text(), "was not run again")
		time.Sleep(2 * time.Second)
		contains(t, ann.ask(wire.CallTool, second).text(), "was not run again")
		equal(t, "greetings", app.greeted.Load(), 1)
	})
}

func TestACallTakesAsLongAsItNeedsUnlessItIsCancelled(t *testing.T) {
	eachPair(t, "", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		c := f.client(kind, "ann", canElicit)
		kept, cancelled := c.start(wire.CallTool, toolParams("slow")), c.start(wire.CallTool, toolParams("slow"))
		time.Sleep(10 * time.Minute)
		cancelled.cancel(upstream.ErrCancelled)
		synctest.Wait()
		equal(t, "calls that the app stopped", app.cancelled.Load(), 1)
		equal(t, "the other call", kept.wait().text(), "at last")
	})
}

func TestCallersWithOneProgressTokenSeeOnlyTheirOwn(t *testing.T) {
	eachPair(t, "", func(t *testing.T, f *fixture, _ *sdkApp, kind clientKind) {
		var calls []*transcript
		for i := range 5 {
			c := f.client(kind, fmt.Sprint("caller", i), `{}`)
			calls = append(calls, c.start(wire.CallTool, `{"name":"progress","arguments":{"who":"`+c.Caller+`"},"_meta":{"progressToken":"same"}}`))
		}
		for i, call := range calls {
			contains(t, call.wait().all, fmt.Sprint("caller", i), `"progressToken":"same"`)
			lacks(t, call.all, fmt.Sprint("caller", (i+1)%5))
		}
	})
}

func TestCallersNeverShareASession(t *testing.T) {
	eachPair(t, "2025 HTTP", func(t *testing.T, f *fixture, _ *sdkApp, kind clientKind) {
		ann, bob := f.client(kind, "ann", `{}`), f.client(kind, "bob", `{}`)
		first := ann.call("session").text()
		equal(t, "the same client's session", ann.call("session").text(), first)
		if second := bob.call("session").text(); first == "" || second == first {
			t.Errorf("the sessions are %q and %q", first, second)
		}
	})
}

func TestALostSessionIsReopenedUnlessItIsTheClientsOwn(t *testing.T) {
	eachPair(t, "2025 HTTP", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		c := f.client(kind, "ann", `{}`)
		c.call("hello")
		f.serve(app.legacyHTTP())
		if got := c.call("hello"); kind == legacyClient {
			equal(t, "the session is lost", errors.Is(got.err, upstream.ErrSessionLost), true)
		} else {
			equal(t, "the call", got.text(), "hello")
		}
	})
}

func TestLogMessagesKeepToTheClientsLevel(t *testing.T) {
	logging := func(r *received) {
		for _, level := range []string{"debug", "error"} {
			r.send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"` + level + `"}}`)
		}
		r.result(textResult("done"))
	}
	inBubble(t, "a legacy app", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, logging)
		c := overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`)
		lacks(t, c.call("any").all, "level")
		got := c.ask(wire.CallTool, `{"name":"any","_meta":{"`+wire.MetaLogLevel+`":"warning"}}`)
		contains(t, got.all, `"error"`)
		lacks(t, got.all, `"debug"`)
		equal(t, "the app's level", app.got(wire.SetLevel)[0].params.String("level"), "warning")
	})
	inBubble(t, "a modern app", func(t *testing.T) {
		app := modernScript()
		c := overHTTP(t, app.streamable(), Options{}).client(legacyClient, "ann", `{}`)
		contains(t, c.ask(wire.SetLevel, `{"level":"loud"}`).text(), "must be one of")
		c.ask(wire.SetLevel, `{"level":"warning"}`)
		c.call("any")
		equal(t, "the level", app.got(wire.CallTool)[0].params.Object("_meta").String(wire.MetaLogLevel), "warning")
	})
}

func TestAModernAppsResultsAreMadeFitForALegacyClient(t *testing.T) {
	eachTransport(t, wire.Modern, func(t *testing.T, f *fixture, app *script) {
		app.answer(wire.ListTools, `{"tools":[{"name":"a","outputSchema":{"type":"array"}},{"name":"b","outputSchema":{"type":"object"}}]}`)
		app.answer(wire.CallTool, `{"content":[],"structuredContent":[1]}`)
		c := f.client(legacyClient, "ann", `{}`)
		contains(t, c.ask(wire.ListTools, `{}`).all, `[{"name":"a"},{"name":"b","outputSchema":{"type":"object"}}]`)
		lacks(t, c.call("a").all, "structuredContent")
		app.answer(wire.CallTool, `{"resultType":"input_required","requestState":"not yet"}`)
		contains(t, c.call("a").text(), "after 32 rounds")
	})
}

// The proxy renews its lists in the background, in the session that a call is using.
func TestAQuestionOutsideAnyStreamGoesToTheCallAndNotToAList(t *testing.T) {
	inBubble(t, "HTTP", func(t *testing.T) {
		app := legacyScript()
		for _, method := range []string{wire.CallTool, wire.ListTools} {
			app.on(method, func(r *received) { <-r.ctx.Done() })
		}
		client := overHTTP(t, app.streamable(), Options{}).client(mergedClient, "alice", canElicit)
		client.ignores = true
		client.listen().cancel(nil) // the session keeps its stream
		call := client.start(wire.CallTool, toolParams("ask"))
		call.seen()
		list := client.start(wire.ListTools, `{}`)
		list.seen()
		app.push(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{}}`)
		if !strings.Contains(call.seen(), "elicitation/create") || list.seen() != "" {
			t.Errorf("the call got %q, and the list %q", call.seen(), list.seen())
		}
	})
}
