package mcp

import (
	"errors"
	"net/http"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAnAppThatFailsTheProbeIsLegacy(t *testing.T) {
	for name, handler := range map[string]func(*received){
		"silence":         func(r *received) { <-r.ctx.Done() },
		"an empty stream": func(r *received) { r.send("") },
		"status 500":      func(r *received) { r.body(http.StatusInternalServerError, "") },
	} {
		inBubble(t, name, func(t *testing.T) {
			app := legacyScript()
			app.on(wire.Discover, handler)
			equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(modernClient, "ann", `{}`).call("any").text(), "done")
		})
	}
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
