package mcp

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAChildsFaultCostsOneCall(t *testing.T) {
	for says, fault := range map[string]func(*fixture, *script, *received){
		"its process ended":     func(f *fixture, _ *script, _ *received) { f.kill.Load().(func())() },
		"limits.response_bytes": func(_ *fixture, _ *script, r *received) { r.result(textResult(strings.Repeat("a", 128<<10))) },
		"cannot be read":        func(_ *fixture, _ *script, r *received) { r.result("NaN") },
		"it hung":               func(_ *fixture, app *script, _ *received) { app.on(wire.Ping, func(*received) {}) },
	} {
		inBubble(t, says, func(t *testing.T) {
			app := legacyScript()
			f := overStdio(t, app.main, Options{MessageBytes: 100 << 10})
			app.on(wire.CallTool, func(r *received) { fault(f, app, r) })
			c := f.client(legacyClient, "ann", `{}`)
			got := c.call("any")
			contains(t, got.text(), says)
			equal(t, "the call is unsent", errors.Is(got.err, upstream.ErrNotSent), false)
			app.answer(wire.CallTool, textResult("done"))
			equal(t, "the next call", c.call("any").text(), "done")
			equal(t, "calls at the app", len(app.got(wire.CallTool)), 2)
		})
	}
}

func TestAChildThatFailsToStartIsRetriedEverMoreSlowly(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		f := overStdio(t, func(context.Context, io.ReadCloser, io.WriteCloser) {}, Options{})
		contains(t, f.client(modernClient, "ann", `{}`).call("any").text(), "did not start")
		time.Sleep(5 * time.Minute)
		if starts := f.starts.Load(); starts < 10 || starts > 40 {
			t.Errorf("it was started %d times", starts)
		}
	})
}

// The cause goes to the service log, where no call's masks apply.
func TestAChildsRefusalOfTheHandshakeIsMasked(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.Initialize, func(r *received) { r.fail(wire.CodeInternal, "the key hunter2 is wrong") })
		f := overStdio(t, app.main, Options{})
		contains(t, f.client(modernClient, "ann", `{}`).call("any").text(), "the key *** is wrong")
		lacks(t, f.logged.String(), "hunter2")
	})
}

func TestARestartChangesTheLaunch(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		f := overStdio(t, legacyScript().main, Options{})
		before, _ := f.Launch(t.Context())
		same, _ := f.Launch(t.Context())
		f.restartChild()
		if after, err := f.Launch(t.Context()); err != nil || same != before || after == before {
			t.Errorf("the launches are %q, %q and %q (%v)", before, same, after, err)
		}
	})
}

func TestWhatAChildSaysToNobodyInParticularReachesNobody(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) {
			r.send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"private"}}`)
			r.send(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"private"}}`)
			r.result(textResult("done"))
		})
		c := overStdio(t, app.main, Options{}).client(legacyClient, "ann", canElicit)
		stream := c.listen()
		lacks(t, c.call("any").all+stream.seen(), "private")
		contains(t, errorText(app.got("")[0].Message), "No client can be asked")
		lacks(t, string(app.got(wire.Initialize)[0].Params), "elicitation")
	})
}
