package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// Call is a request that Postern makes itself, in the revision 2026-07-28.
type Call struct {
	Upstream  string
	Method    string          // default: tools/call
	Tool      string          // the upstream's own name for it, without prefix
	Arguments json.RawMessage // the tool's arguments, or another method's params
	Caller    policy.Caller
	Reply     *policy.Reply
	// Ref files the call's hold, if it gets one, for its maker to find again.
	Ref string
	// Notify takes the app's notifications, masked, one at a time.
	Notify func(method string, params json.RawMessage) `json:"-"`
	// Approval is set in a call that was held.
	Approval *Approval
}

// Status says how far a call got.
type Status string

// The statuses of an [Outcome]. After Held, Denied and NotSent the app is untouched.
const (
	Answered Status = "answered" // with a result, which may have isError, or an error
	Held     Status = "held"
	Denied   Status = "denied"
	NotSent  Status = "not_sent" // a look-up, the upstream or a part of Postern failed
	Unknown  Status = "unknown"  // it may have run, and its answer is lost or withheld
)

// Outcome is what became of a [Call]. All of it is masked.
type Outcome struct {
	Status     Status          `json:"status"`
	CallID     string          `json:"call_id,omitempty"`
	ApprovalID string          `json:"approval_id,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      json.RawMessage `json:"error,omitempty"`   // the app's JSON-RPC error object
	Rules      []string        `json:"rules,omitempty"`   // those that refused or held it
	Message    string          `json:"message,omitempty"` // why there is no answer
}

// Do takes a call the way of a client's, from the check of its arguments on. It
// does not wait for a hold. For subscriptions/listen it returns once the stream
// has ended, which it also does when the upstream is replaced.
func (p *Proxy) Do(ctx context.Context, own Call) Outcome {
	table := p.table.Load()
	to := table.named(own.Upstream)
	if to == nil {
		return Outcome{Status: NotSent, Message: fmt.Sprintf("There is no upstream %q.", own.Upstream)}
	}
	r, malformed := own.request(to)
	if malformed != nil {
		return Outcome{Status: NotSent, Message: malformed.Message}
	}
	if r.listens() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(to.life, cancel)()
	}
	got := &ownReceiver{notify: own.Notify}
	c := p.newCall(ctx, table, to, r, got)
	c.own = &own
	if own.Reply != nil {
		c.input.Reply = *own.Reply
	}
	if a := own.Approval; a != nil {
		c.client.ID, c.approvalID = a.CallID, a.ID
	}
	if err := c.run(); err != nil && c.failure == "" {
		c.failure = c.maskText(failureText(to, err))
	}
	return c.outcome(got.response)
}

func (own *Call) request(to *route) (*request, *wire.Error) {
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
		params = wire.Object{}.With("name", wire.Quote(to.exposed(own.Tool))).With("arguments", params.Bytes())
	case wire.GetPrompt:
		params = params.With("name", wire.Quote(to.exposed(params.String("name"))))
	}
	sender := request{caller: own.Caller, endpoint: to.Name, revision: wire.Modern}
	if a := own.Approval; a != nil {
		sender.address, sender.recordedRevision = a.Address, a.Revision
		sender.params = wire.Object{}.With("_meta", a.Meta)
	}
	r := sender.derive(method, params)
	r.streams = own.Notify != nil
	return r, r.checkParams()
}

func (c *call) outcome(response wire.Message) Outcome {
	o := Outcome{Status: Answered, CallID: c.client.ID, ApprovalID: c.approvalID, Message: c.failure}
	if c.refused != nil {
		o.Rules, o.Message = c.refused.rules(), c.refused.message+c.refused.unrecorded
	}
	switch {
	case c.refused == nil && c.failure == "":
		o.Result, o.Error = response.Result, response.Error
	case c.left && (c.refused == nil || !c.listens()):
		o.Status = Unknown
	case c.record.Outcome == outcomeHeld:
		o.Status = Held
	case c.refused != nil && c.refused.rule != ruleLookup && c.refused.cause == nil:
		o.Status = Denied
	default:
		o.Status = NotSent
	}
	return o
}

type ownReceiver struct {
	collector
	notify func(method string, params json.RawMessage)
}

func (o *ownReceiver) Receive(m wire.Message) error {
	if m.ID == nil && m.Method != "" && o.notify != nil {
		o.notify(m.Method, m.Params)
	}
	return o.collector.Receive(m)
}
