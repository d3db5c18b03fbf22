package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAFailedCallSaysWhyAndIsNeverSentAgain(t *testing.T) {
	status := func(code int) func(*received) { return func(r *received) { r.body(code, "LEAK") } }
	for says, c := range map[string]struct {
		handler func(*received)
		unsent  bool
	}{
		"not valid JSON":        {func(r *received) { r.body(http.StatusOK, `{"LEAK`) }, false},
		"not the response":      {func(r *received) { r.body(http.StatusOK, `{"jsonrpc":"2.0","id":"other","result":{"a":"LEAK"}}`) }, false},
		"neither JSON nor":      {func(r *received) { fmt.Fprint(r.w, "<html>LEAK</html>") }, false},
		"limits.response_bytes": {func(r *received) { r.result(textResult(strings.Repeat("LEAK", 2<<10))) }, false},
		"stopped before":        {func(r *received) { r.send("") }, false},
		"connection broke":      {func(*received) { panic(http.ErrAbortHandler) }, false},
		"redirects elsewhere":   {func(r *received) { r.body(http.StatusTemporaryRedirect, "", "Location", "http://other.test/") }, false},
		"HTTP 500":              {status(http.StatusInternalServerError), false},
		"HTTP 400":              {status(http.StatusBadRequest), false},
		"HTTP 405":              {status(http.StatusMethodNotAllowed), true},
		"HTTP 429":              {status(http.StatusTooManyRequests), true},
		"Check the credentials": {status(http.StatusForbidden), true},
	} {
		inBubble(t, says, func(t *testing.T) {
			app := legacyScript()
			app.on(wire.CallTool, c.handler)
			got := overHTTP(t, app.streamable(), Options{MessageBytes: 4 << 10}).client(modernClient, "ann", `{}`).call("any")
			contains(t, got.text(), says)
			lacks(t, got.text()+got.all, "LEAK")
			equal(t, "the call is unsent", errors.Is(got.err, upstream.ErrNotSent), c.unsent)
			equal(t, "calls at the app", len(app.got(wire.CallTool)), 1)
		})
	}
}

func TestAHandlersWordOnSessionsIsNoLostSession(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) {
			r.body(http.StatusNotFound, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":%s}}`, r.ID, r.params.Get("name")))
		})
		f := overHTTP(t, app.streamable(), Options{})
		for i, kind := range clientKinds {
			equal(t, "the answer", f.client(kind, "ann", `{}`).call("Chat session not found").text(), "Chat session not found")
			equal(t, "calls at the app", len(app.got(wire.CallTool)), i+1)
		}
		equal(t, "after the transport's own words", f.client(legacyClient, "ann", `{}`).call("Session not found").err, upstream.ErrSessionLost)
	})
}

func TestAStreamThatBreaksIsResumedWithoutRepeatingTheCall(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) { r.send("\nid: 7\nretry: 2000") })
		app.on(http.MethodGet, func(r *received) {
			if len(app.got(http.MethodGet)) == 1 {
				r.body(http.StatusBadGateway, "")
				return
			}
			r.send(app.got(wire.CallTool)[0].response(textResult("after " + r.header.Get("Last-Event-Id"))))
		})
		equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(legacyClient, "ann", `{}`).call("any").text(), "after 7")
		equal(t, "calls at the app", len(app.got(wire.CallTool)), 1)
	})
}

func TestAChangingTokenIsNeverShown(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) {
			if r.params.String("name") == "forbidden" {
				r.body(http.StatusUnauthorized, "")
			} else {
				r.result(textResult("you sent " + r.header.Get("X-Token")))
			}
		})
		locate := func(context.Context, *upstream.Call) (Endpoint, error) {
			return Endpoint{URL: "http://app.test/", Header: http.Header{"X-Token": {"token-1"}}, Secrets: []string{"token-1"}}, nil
		}
		c := overHTTP(t, app.streamable(), Options{Locate: locate}).client(legacyClient, "ann", `{}`)
		equal(t, "the call", c.call("any").text(), "you sent "+wire.Placeholder)
		contains(t, c.call("forbidden").text(), "HTTP 401")
	})
}

func TestAnOldEndpointOnAnotherOriginGetsNothing(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		f := overHTTP(t, app.oldSSE("event: endpoint\ndata: http://other.test/messages\n\n"), Options{SSE: true})
		contains(t, f.client(modernClient, "ann", `{}`).call("any").text(), "another origin")
		equal(t, "handshakes", len(app.got(wire.Initialize)), 0)
	})
}

func TestRetryAfterIsPassedOn(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"30": 30 * time.Second, "0.5": time.Second, "Sat, 01 Jan 2000 00:02:00 GMT": 2 * time.Minute, // synctest's clock starts two minutes before
		"": 0, "-1": 0, "soon": 0, "NaN": 0, "1e99": maxRetryAfter,
	} {
		for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			inBubble(t, fmt.Sprint(status, " ", value), func(t *testing.T) {
				app := legacyScript()
				app.on(wire.CallTool, func(r *received) { r.body(status, "", "Retry-After", value) })
				c := overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`)
				c.call("any")
				got := c.call("any")
				equal(t, "the wait", upstream.RetryAfter(got.err), want)
				equal(t, "the text names it", strings.Contains(got.text(), "Try again in "+want.String()), want > 0)
				equal(t, "the call is unsent", errors.Is(got.err, upstream.ErrNotSent), status == http.StatusTooManyRequests)
				equal(t, "probes", len(app.got(wire.Ping)), 1)
			})
		}
	}
	inBubble(t, "with the app's own error", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) {
			r.body(http.StatusTooManyRequests, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":429,"message":"slow"}}`, r.ID), "Retry-After", "7")
		})
		contains(t, overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`).call("any").all, `"message":"slow","data":{"retry_after":7}`)
	})
}

func TestOneCallerCannotCrowdOutAnothersOldSession(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		f := overHTTP(t, legacyScript().oldSSE(""), Options{SSE: true})
		ann, greedy := f.client(legacyClient, "ann", `{}`), f.client(legacyClient, "greedy", `{}`)
		for range maxSSESessions {
			f.client(legacyClient, "greedy", `{}`)
		}
		equal(t, "ann's call", ann.call("any").text(), "done")
		equal(t, "a call in the oldest of the many", greedy.call("any").err, upstream.ErrSessionLost)
	})
}
