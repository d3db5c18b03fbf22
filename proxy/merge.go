package proxy

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// mergeTimeout is how long /mcp waits for one upstream before it answers without it.
const mergeTimeout = 3 * time.Second

// An upstream that is down now may have any of these later.
var mergedCapabilities = []byte(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`)

// merged is one request to all upstreams as one. Each upstream's part of it is a call of its own.
type merged struct {
	*request
	p     *Proxy
	table *routeTable
	to    upstream.Receiver
}

// runMerged answers as [Proxy.run] does.
func (p *Proxy) runMerged(ctx context.Context, table *routeTable, r *request, to upstream.Receiver) error {
	m := &merged{request: r, p: p, table: table, to: to}
	if k, isList := kindListedBy(r.method); isList {
		return m.list(ctx, k)
	}
	switch r.method {
	case wire.CallTool:
		return m.toOwner(ctx, tools, r.params.String("name"))
	case wire.GetPrompt:
		return m.toOwner(ctx, prompts, r.params.String("name"))
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		return m.toOwner(ctx, resources, r.params.String("uri"))
	case wire.Complete:
		k, name := referenceOf(r.params)
		return m.toOwner(ctx, k, name)
	case wire.Initialize, wire.Discover:
		return m.greet(ctx)
	case wire.Listen, methodListen:
		return m.listen(ctx)
	case wire.Initialized:
		return nil // each upstream is greeted when it is first needed
	case wire.Ping:
		return m.respond(ownResult(r, nil))
	}
	if wire.IsRequest(r.message) && r.method != wire.SetLevel {
		return m.reject(methodNotFound(r.method))
	}
	return m.broadcast(ctx)
}

func (m *merged) respond(response wire.Message) error {
	response.ID = m.message.ID
	_ = m.to.Receive(response) // a client that has left needs no answer
	return nil
}

func (m *merged) reject(err *wire.Error) error {
	m.p.recordRejection(m.request, ruleUnknown, err)
	return m.respond(err.Response(nil))
}

// eachRoute does the work for all upstreams at once, and gives each only so long.
func (m *merged) eachRoute(ctx context.Context, work func(ctx context.Context, i int, to *route)) {
	ctx, cancel := context.WithTimeout(ctx, mergeTimeout)
	defer cancel()
	var all sync.WaitGroup
	for i, to := range m.table.routes {
		all.Go(func() { work(ctx, i, to) })
	}
	all.Wait()
}

// ask makes one upstream's part of the request, and returns its response.
func (m *merged) ask(ctx context.Context, to *route, part request) (wire.Message, error) {
	part.streams = false
	var got collector
	err := m.p.run(ctx, m.table, to, &part, &got)
	return got.response, err
}

// refusedByAll returns a refusal if policy refused every part.
func refusedByAll(responses []wire.Message) (wire.Message, bool) {
	for _, response := range responses {
		if wire.Code(response) != wire.CodeRefused {
			return wire.Message{}, false
		}
	}
	if len(responses) == 0 {
		return wire.Message{}, false
	}
	return responses[0], true
}

func (m *merged) broadcast(ctx context.Context) error {
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, func(ctx context.Context, i int, to *route) {
		var err error
		if responses[i], err = m.ask(ctx, to, *m.request); err != nil {
			if refused, ok := errors.AsType[*refusal](err); ok {
				responses[i] = refused.asError("").Response(nil)
			}
		}
	})
	refused, allRefused := refusedByAll(responses)
	switch {
	case allRefused && wire.IsRequest(m.message):
		return m.respond(refused)
	case allRefused:
		return &refusal{rule: ruleProtocol, message: wire.ObjectOf(refused.Error).String("message")}
	case wire.IsRequest(m.message):
		return m.respond(ownResult(m.request, nil))
	}
	return nil
}

// greet joins the upstreams' instructions. It asks by server/discover in
// either era, since that opens no session that the client would have to carry.
func (m *merged) greet(ctx context.Context) error {
	part := *m.request
	if !m.modern() {
		asker := request{caller: m.caller, address: m.address, revision: wire.Modern}
		part = *asker.derive(wire.Discover, nil)
		part.method, part.recordedRevision = m.method, m.revision
	}
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, func(ctx context.Context, i int, to *route) { responses[i], _ = m.ask(ctx, to, part) })
	if refused, allRefused := refusedByAll(responses); allRefused {
		return m.respond(refused)
	}
	var sections []string
	for i, response := range responses {
		if text := strings.TrimSpace(wire.ObjectOf(response.Result).String("instructions")); text != "" {
			heading := "# " + m.table.routes[i].Name
			if prefix := m.table.routes[i].Prefix; prefix != "" {
				heading += " (the names of its tools start with " + prefix + ")"
			}
			sections = append(sections, heading+"\n\n"+text)
		}
	}
	result := wire.Object{}.With("capabilities", mergedCapabilities)
	if len(sections) > 0 {
		result = result.With("instructions", wire.Quote(strings.Join(sections, "\n\n")))
	}
	info := wire.Object{}.With("name", wire.Quote("postern")).With("version", wire.Quote(m.p.options.Version)).Bytes()
	if m.modern() {
		result = wire.WithMeta(result.With("supportedVersions", wire.Strings(wire.Revisions)), wire.MetaServerInfo, info)
	} else {
		result = result.With("protocolVersion", wire.Quote(m.revision)).With("serverInfo", info)
	}
	return m.respond(ownResult(m.request, result))
}
