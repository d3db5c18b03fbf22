package mcp

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestChangesReachThoseWhoSubscribed(t *testing.T) {
	eachPair(t, "", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		ann, bob := f.client(kind, "ann", `{}`), f.client(kind, "bob", `{}`)
		subscribed, bystander := ann.listen(watched), bob.listen()
		bob.call("touch")
		app.tool("added", func(context.Context, *sdk.CallToolRequest) any { return "" })
		time.Sleep(time.Second)
		contains(t, subscribed.seen(), wire.ResourceUpdated, "tools/list_changed")
		contains(t, bystander.seen(), "tools/list_changed")
		lacks(t, bystander.seen(), wire.ResourceUpdated)
		if kind == modernClient {
			contains(t, subscribed.seen(), wire.Acknowledged, `subscriptionId":1`)
			subscribed.cancel(nil)
		} else {
			lacks(t, subscribed.seen(), "subscriptionId")
			ann.ask(wire.Unsubscribe, `{"uri":"`+watched+`"}`)
		}
		time.Sleep(time.Second)
		equal(t, "subscriptions left at the app", app.subscribed.Load(), 0)
		before := bystander.seen()
		app.tool("another", func(context.Context, *sdk.CallToolRequest) any { return "" })
		time.Sleep(time.Second)
		contains(t, strings.TrimPrefix(bystander.seen(), before), "tools/list_changed")
	})
}

// The proxy repeats a legacy client's subscriptions before it listens again.
func TestARestartOfTheAppEndsTheStreamAndTakesSubscriptionsAnew(t *testing.T) {
	check := func(t *testing.T, c *client, restart func()) {
		first := c.listen(watched)
		restart()
		first.wait()
		c.ask(wire.Subscribe, `{"uri":"`+watched+`"}`)
		second := c.listen()
		c.call("touch")
		contains(t, second.seen(), wire.ResourceUpdated)
	}
	eachPair(t, "child", func(t *testing.T, f *fixture, _ *sdkApp, kind clientKind) {
		if kind != modernClient {
			check(t, f.client(kind, "ann", `{}`), f.restartChild)
		}
	})
	for name, handler := range map[string]func(*sdkApp) http.Handler{"2025": (*sdkApp).legacyHTTP, "2026": (*sdkApp).modernHTTP, "HTTP+SSE": (*sdkApp).oldSSE} {
		inBubble(t, "back as "+name, func(t *testing.T) {
			f := overHTTP(t, newSDKApp(t).legacyHTTP(), Options{})
			check(t, f.client(mergedClient, "ann", `{}`), func() { f.serve(handler(newSDKApp(t))) })
		})
	}
}

func TestALogLevelOutlastsAPooledSession(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		f := overHTTP(t, app.streamable(), Options{})
		c := f.client(mergedClient, "ann", `{}`)
		c.ask(wire.SetLevel, `{"level":"error"}`)
		f.serve(app.streamable())
		c.call("any")
		equal(t, "times that the app was told", len(app.got(wire.SetLevel)), 2)
	})
}

func TestAnUnknownFilterKeyCostsOtherListenersNothing(t *testing.T) {
	eachPair(t, "2026 child", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		bystander := f.client(kind, "ann", `{}`).listen()
		odd := f.client(modernClient, "bob", `{}`).start(wire.Listen, `{"notifications":{"toolsListChanged":true,"odd":true}}`)
		time.Sleep(time.Second)
		app.tool("added", func(context.Context, *sdk.CallToolRequest) any { return "" })
		time.Sleep(time.Second)
		contains(t, bystander.seen(), "tools/list_changed")
		contains(t, odd.seen(), `"notifications":{"toolsListChanged":true}`, "tools/list_changed")
	})
}

func TestAListenerThatLeavesAChildLeavesNothingBehind(t *testing.T) {
	eachPair(t, "child", func(t *testing.T, f *fixture, app *sdkApp, kind clientKind) {
		if kind != modernClient {
			return
		}
		var uris []string
		for i := range 200 {
			uris = append(uris, fmt.Sprint("test://", i))
		}
		stream := f.client(kind, "ann", `{}`).listen(uris...)
		equal(t, "subscriptions at the app", app.subscribed.Load(), 200)
		stream.cancel(nil)
		time.Sleep(time.Minute)
		equal(t, "those left", app.subscribed.Load(), 0)
	})
}

func TestSubscriptionsAreBounded(t *testing.T) {
	eachPair(t, "child", func(t *testing.T, f *fixture, _ *sdkApp, kind clientKind) {
		if c := f.client(kind, "ann", `{}`); kind == legacyClient {
			for i := range maxSubscriptions {
				equal(t, "a subscription's error", c.ask(wire.Subscribe, fmt.Sprintf(`{"uri":"test://%d"}`, i)).text(), "")
			}
			contains(t, c.ask(wire.Subscribe, `{"uri":"test://more"}`).text(), "may subscribe to 1000")
		}
	})
}
