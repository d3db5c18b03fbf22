package proxy_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// app is an upstream whose answers a test writes byte by byte.
type app struct {
	name, prefix string
	searchFrom   int

	mu        sync.Mutex
	launch    string
	handlers  map[string]func(*appCall)
	seen      []*appCall
	listeners []*appCall
}

// appCall is one message that has reached the app.
type appCall struct {
	ctx      context.Context
	from     upstream.Client
	to       upstream.Receiver
	body, id string
	method   string
	params   wire.Object
	err      error // what Send returns
}

const plainTools = `{"tools":[
	{"name":"read","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}},"annotations":{"readOnlyHint":true}},
	{"name":"write","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}]}`

func newApp() *app { return namedApp("app", "") }

func namedApp(name, prefix string) *app {
	a := &app{name: name, prefix: prefix, handlers: map[string]func(*appCall){}}
	a.answer("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{}},"serverInfo":{"name":"raw","version":"1"}}`)
	a.answer("server/discover", `{"capabilities":{"tools":{}}}`)
	a.answer("ping", `{}`)
	a.answer("tools/list", plainTools)
	a.answer("tools/call", textResult("done"))
	a.handle("subscriptions/listen", func(c *appCall) {
		c.event(`{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":` + string(c.params.Get("notifications")) + `}}`)
		a.listen(c)
	})
	return a
}

func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + string(wire.Quote(text)) + `}]}`
}

func (a *app) handle(method string, handler func(*appCall)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handlers[method] = handler
}

func (a *app) answer(method, result string) { a.handle(method, func(c *appCall) { c.result(result) }) }

// calls returns the messages of one method that have reached the app.
func (a *app) calls(method string) []*appCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.seen), func(c *appCall) bool { return c.method != method })
}

// broadcast sends a notification on every open stream.
func (a *app) broadcast(method, params string) {
	a.mu.Lock()
	listeners := slices.Clone(a.listeners)
	a.mu.Unlock()
	for _, c := range listeners {
		if c.ctx.Err() == nil {
			c.event(`{"jsonrpc":"2.0","method":"` + method + `","params":` + params + `}`)
		}
	}
}

func (a *app) listen(c *appCall) {
	c.to.Streaming()
	a.mu.Lock()
	a.listeners = append(a.listeners, c)
	a.mu.Unlock()
	<-c.ctx.Done()
}

func (a *app) Send(ctx context.Context, from *upstream.Client, m wire.Message, to upstream.Receiver) error {
	c := &appCall{ctx: ctx, from: *from, to: to, body: string(wire.Append(nil, m)), id: string(m.ID), method: m.Method, params: wire.ObjectOf(m.Params)}
	a.mu.Lock()
	a.seen = append(a.seen, c)
	handler := a.handlers[c.method]
	a.mu.Unlock()
	if handler != nil {
		handler(c)
	} else if wire.IsRequest(m) {
		c.fail(-32601, "Method not found")
	}
	return c.err
}

func (a *app) Listen(ctx context.Context, _ *upstream.Client, to upstream.Receiver) error {
	a.listen(&appCall{ctx: ctx, to: to})
	return nil
}

func (a *app) End(context.Context, *upstream.Client) error { return nil }

func (a *app) Launch(context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.launch, nil
}

func (a *app) restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.launch += "+"
}

func (a *app) Close() error { return nil }

func (c *appCall) event(text string) {
	m, err := wire.ParseAnswer([]byte(text))
	if err != nil {
		panic(fmt.Sprint(err, text))
	}
	if !wire.IsResponse(m) {
		c.to.Streaming()
	}
	c.err = c.to.Receive(m)
}

func (c *appCall) result(result string) {
	c.event(`{"jsonrpc":"2.0","id":` + c.id + `,"result":` + result + `}`)
}

func (c *appCall) fail(code int, message string) {
	c.event(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, c.id, code, message))
}

// hang never answers.
func (c *appCall) hang() {
	<-c.ctx.Done()
	c.err = context.Cause(c.ctx)
}

func (c *appCall) drawsWidgets() bool {
	return slices.ContainsFunc([][]byte{c.from.Capabilities, c.params.Object("_meta").Get(wire.MetaCapabilities)}, func(capabilities []byte) bool {
		return wire.ObjectOf(capabilities).Object("extensions").Get("io.modelcontextprotocol/ui") != nil
	})
}
