package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAnAppThatFailsTheProbeIsLegacy(t *testing.T) {
	for name, handler := range map[string]func(*received){
		"silence":             func(r *received) { <-r.ctx.Done() },
		"an empty stream":     func(r *received) { r.send("") },
		"a broken connection": func(*received) { panic(http.ErrAbortHandler) },
		"a web page":          func(r *received) { fmt.Fprint(r.w, "<html>") },
		"status 202":          func(r *received) { r.body(http.StatusAccepted, "") },
		"status 403":          func(r *received) { r.body(http.StatusForbidden, "") },
		"status 500":          func(r *received) { r.body(http.StatusInternalServerError, "") },
		"no such method":      func(r *received) { r.fail(wire.CodeMethodNotFound, "") },
	} {
		inBubble(t, name, func(t *testing.T) {
			app := legacyScript()
			app.on(wire.Ping, handler)
			app.on(wire.Discover, handler)
			equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`).call("any").text(), "done")
		})
	}
}

func TestALegacyHTTPAppGetsNoMethodThatItLacks(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		f := overHTTP(t, app.streamable(), Options{})
		for _, kind := range clientKinds {
			time.Sleep(2 * eraFreshness)
			c := f.client(kind, "ann", `{}`)
			equal(t, "the call", c.call("any").text(), "done")
			if kind == modernClient {
				contains(t, c.ask(wire.Discover, `{}`).all, "supportedVersions")
			}
		}
		app.on(wire.CallTool, func(r *received) { r.body(http.StatusBadRequest, "") })
		f.client(modernClient, "ann", `{}`).call("any")
		equal(t, "server/discover at the app", len(app.got(wire.Discover)), 0)
	})
}

func TestAModernAppIsFoundHoweverItAnswersAPing(t *testing.T) {
	for name, handler := range map[string]func(*received){
		"as a legacy app": func(r *received) { r.result(`{}`) },
		"with a result":   func(r *received) { r.result(`{"resultType":"complete"}`) },
		"not at all":      func(r *received) { <-r.ctx.Done() },
	} {
		for _, kind := range clientKinds {
			inBubble(t, name+", "+string(kind), func(t *testing.T) {
				app := modernScript()
				app.on(wire.Ping, handler)
				equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(kind, "ann", `{}`).call("any").text(), "done")
				equal(t, "its revision", app.got(wire.CallTool)[0].header.Get(wire.HeaderRevision), wire.Modern)
			})
		}
	}
}

func TestAModernAppThatAnswersEverythingIsFoundAndKept(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := modernScript()
		app.answer(wire.Ping, `{}`)
		app.answer(wire.Initialize, `{"protocolVersion":"2026-07-28"}`)
		c := overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`)
		c.call("any")
		time.Sleep(2 * eraFreshness)
		c.ask(wire.Discover, `{}`)
		equal(t, "the call's revision", app.got(wire.CallTool)[0].header.Get(wire.HeaderRevision), wire.Modern)
		equal(t, "handshakes", len(app.got(wire.Initialize)), 1)
	})
}

func TestABusyAppKeepsItsEra(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := modernScript()
		c := overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`)
		c.call("any")
		app.on(wire.Ping, func(r *received) { <-r.ctx.Done() })
		time.Sleep(2 * eraFreshness)
		c.ask(wire.Discover, `{}`)
		equal(t, "handshakes", len(app.got(wire.Initialize)), 0)
	})
}

// touchy is a child that must get initialize first, and otherwise does as upset says.
func touchy(app *script, upset func(ctx context.Context, first *received, stdin io.Reader)) program {
	return func(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser) {
		line, _ := bufio.NewReader(stdin).ReadBytes('\n')
		if first, _ := wire.ParseAnswer(line); first.Method != wire.Initialize {
			upset(ctx, &received{Message: first, send: func(data string) { fmt.Fprintln(stdout, data) }}, stdin)
			return
		}
		app.main(ctx, io.NopCloser(io.MultiReader(bytes.NewReader(line), stdin)), stdout)
	}
}

func TestAChildThatTheProbeUpsetsIsStartedAfreshOnce(t *testing.T) {
	refuseAll := func(_ context.Context, r *received, stdin io.Reader) {
		r.fail(wire.CodeInvalidRequest, "expected initialize")
		for lines := bufio.NewScanner(stdin); lines.Scan(); {
			r.Message, _ = wire.ParseAnswer(lines.Bytes())
			r.fail(wire.CodeInvalidRequest, "broken")
		}
	}
	for name, upset := range map[string]func(context.Context, *received, io.Reader){
		"it exits":                    func(context.Context, *received, io.Reader) {},
		"it refuses and exits":        func(_ context.Context, r *received, _ io.Reader) { r.fail(wire.CodeInvalidRequest, "") },
		"it exits at the next line":   func(_ context.Context, _ *received, stdin io.Reader) { _, _ = stdin.Read(make([]byte, 4096)) },
		"it hangs":                    func(ctx context.Context, _ *received, _ io.Reader) { <-ctx.Done() },
		"it refuses all that follows": refuseAll,
	} {
		inBubble(t, name, func(t *testing.T) {
			began, f := time.Now(), overStdio(t, touchy(legacyScript(), upset), Options{})
			c := f.client(modernClient, "ann", `{}`)
			equal(t, "the first call", c.call("any").text(), "done")
			equal(t, "it came within 20 seconds", time.Since(began) < 20*time.Second, true)
			contains(t, f.logged.String(), "protocol=2025-11-25")
			f.restartChild()
			equal(t, "the call after a restart", c.call("any").text(), "done")
			equal(t, "starts", f.starts.Load(), 3)
		})
	}
}

func TestAChildThatTakesTheProbeStartsOnce(t *testing.T) {
	for _, revision := range []string{wire.Legacy, wire.Modern} {
		inBubble(t, revision+" after a long download", func(t *testing.T) {
			if runtime.GOOS != "linux" {
				t.Skip("only Linux tells whether a child has read its stdin")
			}
			f := overStdio(t, func(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser) {
				if sleep(ctx, 100*time.Second) == nil {
					newScript(revision, `{}`).main(ctx, stdin, stdout)
				}
			}, Options{})
			f.realStdin = true
			_, _ = f.Launch(t.Context()) // as the proxy does before each call
			equal(t, "the call", f.client(modernClient, "ann", `{}`).call("any").text(), "done")
			equal(t, "starts", f.starts.Load(), 1)
		})
	}
	inBubble(t, "it ignores the probe", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.Discover, func(*received) {})
		f := overStdio(t, app.main, Options{})
		equal(t, "the call", f.client(modernClient, "ann", `{}`).call("any").text(), "done")
		equal(t, "starts", f.starts.Load(), 1)
	})
}

func TestAChildMayRestartInAnotherEra(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		var starts atomic.Int64
		f := overStdio(t, func(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser) {
			newScript([]string{wire.Modern, wire.Legacy}[starts.Add(1)%2], `{}`).main(ctx, stdin, stdout)
		}, Options{})
		clients := []*client{f.client(legacyClient, "ann", `{}`), f.client(modernClient, "bob", `{}`)}
		for range 3 {
			f.restartChild()
			for _, c := range clients {
				equal(t, c.Caller+"'s call", c.call("any").text(), "done")
			}
		}
	})
}

func TestAProtocolSkipsTheProbe(t *testing.T) {
	const old = "2025-03-26"
	for name, start := range map[string]func(*testing.T, *script) *fixture{
		"HTTP":     func(t *testing.T, app *script) *fixture { return overHTTP(t, app.streamable(), Options{Protocol: old}) },
		"HTTP+SSE": func(t *testing.T, app *script) *fixture { return overHTTP(t, app.oldSSE(""), Options{Protocol: old}) },
		"stdio":    func(t *testing.T, app *script) *fixture { return overStdio(t, app.main, Options{Protocol: old}) },
	} {
		inBubble(t, name, func(t *testing.T) {
			app := newScript(old, `{}`)
			f := start(t, app)
			for _, kind := range clientKinds {
				equal(t, "the call", f.client(kind, "ann", `{}`).call("any").text(), "done")
				time.Sleep(2 * eraFreshness)
			}
			equal(t, "probes", len(app.got(wire.Ping))+len(app.got(wire.Discover)), 0)
			equal(t, "the revision asked for", app.got(wire.Initialize)[0].params.String("protocolVersion"), old)
		})
	}
	inBubble(t, "modern", func(t *testing.T) {
		app := modernScript()
		equal(t, "the call", overHTTP(t, app.streamable(), Options{Protocol: wire.Modern}).client(modernClient, "ann", `{}`).call("any").text(), "done")
		equal(t, "messages at the app", len(app.all), 1)
	})
	inBubble(t, "a wrong one", func(t *testing.T) {
		contains(t, overStdio(t, legacyScript().main, Options{Protocol: wire.Modern}).client(modernClient, "ann", `{}`).call("any").text(), "remove its protocol")
	})
}

func TestAnAppMayRestartInAnotherEra(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		f := overHTTP(t, nil, Options{})
		modern, merged := f.client(modernClient, "ann", `{}`), f.client(mergedClient, "bob", `{}`)
		down := modern.call("hello")
		contains(t, down.text(), "cannot be reached")
		equal(t, "the call is unsent", errors.Is(down.err, upstream.ErrNotSent), true)
		for _, handler := range []func(*sdkApp) http.Handler{(*sdkApp).legacyHTTP, (*sdkApp).modernHTTP, (*sdkApp).oldSSE, (*sdkApp).legacyHTTP} {
			f.serve(handler(newSDKApp(t)))
			for _, c := range []*client{modern, merged} {
				equal(t, c.Caller+"'s call", c.call("hello").text(), "hello")
			}
		}
	})
}
