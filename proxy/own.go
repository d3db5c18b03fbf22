package proxy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

// Do takes a request of Postern's own the way of a client's, from the check of its arguments on. It
// does not wait for a hold. For subscriptions/listen it returns once the stream
// has ended, which it also does when the upstream is replaced.
func (p *Proxy) Do(ctx context.Context, own dispatch.Request) dispatch.Outcome {
	table := p.table.Load()
	to := table.named(own.Upstream)
	if to == nil {
		return dispatch.Outcome{Status: dispatch.NotSent, Message: fmt.Sprintf("There is no upstream %q.", own.Upstream)}
	}
	r, malformed := requestOf(&own, to)
	if malformed != nil {
		return dispatch.Outcome{Status: dispatch.NotSent, Message: malformed.Message}
	}
	if r.listens() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(to.life, cancel)()
	}
	account := p.services.Memory.Open(own.Caller.ID)
	defer account.Close(false)
	c := p.newCall(budget.With(ctx, account), table, to, r)
	out := c.run(&collector{other: func(m wire.Message) error {
		own.Notify(m.Method, m.Params)
		return nil
	}})
	report := dispatch.Outcome{
		Status: out.status, CallID: c.client.ID, ApprovalID: c.trail.record.ApprovalID,
		Result: out.response.Result, Error: out.response.Error, Message: out.reason(),
	}
	if out.refusal != nil {
		report.Rules, report.Message = out.refusal.rules(), report.Message+out.refusal.unrecorded
	}
	return report
}

func requestOf(own *dispatch.Request, to *route) (*request, *wire.Error) {
	arguments := []byte(own.Arguments)
	if len(arguments) == 0 {
		arguments = wire.EmptyObject
	}
	params, isObject := wire.Object(nil), jsontext.Value(arguments).IsValid()
	if isObject {
		params, isObject = wire.ParseObject(arguments)
	}
	if !isObject {
		return nil, wire.Errorf(wire.CodeInvalidParams, "The arguments are not a JSON object.")
	}
	method := cmp.Or(own.Method, wire.CallTool)
	switch method {
	case wire.CallTool:
		params = wire.Object{}.With("name", wire.Quote(catalog.Tools.Expose(to.Prefix, own.Tool))).With("arguments", params.Bytes())
	case wire.GetPrompt:
		params = params.With("name", wire.Quote(catalog.Prompts.Expose(to.Prefix, params.String("name"))))
	}
	sender := request{caller: own.Caller, endpoint: to.Name, revision: wire.Modern, own: own}
	if a := own.Approval; a != nil {
		sender.address, sender.recordedRevision = a.Address, a.Revision
		sender.params = wire.Object{}.With("_meta", a.Meta)
	}
	r := sender.derive(method, params)
	r.streams = own.Notify != nil
	return r, r.checkParams()
}

// collector keeps the response to a request of Postern's own.
type collector struct {
	response wire.Message
	other    func(wire.Message) error // takes the app's other messages; may be nil
}

func (*collector) Session(string) {}

func (*collector) Streaming() {}

func (c *collector) Receive(m wire.Message) error {
	if wire.IsResponse(m) {
		c.response = m
	} else if c.other != nil {
		return c.other(m)
	}
	return nil
}

// askDirectly sends a request around policy, and returns the response unmasked.
func askDirectly(ctx context.Context, to *route, client *upstream.Client, r *request) (wire.Message, error) {
	to.calls.Add(1)
	defer to.calls.Add(-1)
	got := &collector{other: func(m wire.Message) error {
		if !wire.IsRequest(m) {
			return nil
		}
		return sendAnswer(ctx, to, client, declining(m)) // it would otherwise hold the request up
	}}
	err := to.Upstream.Send(ctx, client, r.message, got)
	if err == nil && got.response.Result == nil && got.response.Error == nil {
		err = errNoResponse
	}
	return got.response, err
}
