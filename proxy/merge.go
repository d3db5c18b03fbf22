package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

// mergeTimeout is how long /mcp waits for one upstream before it answers without it.
const mergeTimeout = 3 * time.Second

// merged is one request to all upstreams as one. Each upstream's part of it is a call of its own.
type merged struct {
	*request
	p     *Proxy
	table *routeTable
	to    upstream.Receiver
}

// forwardMerged answers as [Proxy.forward] does.
func (p *Proxy) forwardMerged(ctx context.Context, table *routeTable, r *request, to upstream.Receiver) error {
	m := &merged{request: r, p: p, table: table, to: to}
	if r.checksApps() {
		if failure, found := m.failedApp(ctx); found {
			return m.respond(failure)
		}
	}
	if k := catalog.ListedBy(r.method); k != nil {
		return m.list(ctx, k)
	}
	switch r.method {
	case wire.CallTool:
		return m.toOwner(ctx, catalog.Tools, r.params.String("name"))
	case wire.GetPrompt:
		return m.toOwner(ctx, catalog.Prompts, r.params.String("name"))
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		return m.toOwner(ctx, catalog.Resources, r.params.String("uri"))
	case wire.Complete:
		k, name := referenceOf(r.params)
		return m.toOwner(ctx, k, name)
	case wire.GetTask, wire.TaskResult, wire.CancelTask, wire.UpdateTask:
		if name, _, _ := strings.Cut(r.params.String("taskId"), ":"); table.named(name) != nil {
			return p.forward(ctx, table, table.named(name), r, to)
		}
		return m.reject(errUnknownTask)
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
		return m.toExtension(ctx)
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
func (m *merged) eachRoute(ctx context.Context, timeout time.Duration, work func(ctx context.Context, i int, to *route)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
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
	err := m.p.forward(ctx, m.table, to, &part, &got)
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
	var only []*route // for an extension's notification, the upstreams that have the extension
	if name, notifies := strings.CutPrefix(m.method, "notifications/"); notifies && m.method != wire.RootsChanged && m.method != wire.Progress {
		only = m.extensionOwners(ctx, name)
	}
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, mergeTimeout, func(ctx context.Context, i int, to *route) {
		if len(only) > 0 && !slices.Contains(only, to) {
			return
		}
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
