package proxy

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

var errNoResponse = errors.New("it sent no response")

// call is one request on its way to one upstream, and the receiver of what comes back.
type call struct {
	request
	ctx   context.Context // a Receiver's methods get none
	p     *Proxy
	table *routeTable
	route *route
	set   *policy.Set
	to    upstream.Receiver

	client   upstream.Client
	input    policy.RequestInput
	decision *policy.Decision // nil until policy has decided
	masker   *mask.Masker     // of decision
	charged  []policy.Limit
	resumed  *continuation // set if this is a later round of a call
	unlisted bool          // the resource that it names is in no list

	own        *Call       // set if Postern makes the call itself
	approvalID string      // of the hold that it has made, joined or been released from
	repeats    bool        // it has joined that hold
	approved   []shownRule // the holds that it has passed

	began    time.Time
	record   record
	lookups  []record // written once their arguments can be masked
	left     bool     // for the upstream
	answered bool
	refused  *refusal // as it was answered
	failure  string   // likewise

	hasAsked bool
	asked    map[string]string // open questions, from the app's id to the client's; guarded by p.questions
}

// run takes a request the whole way. A request gets its response through the
// receiver, whatever happens, unless the error is [upstream.ErrSessionLost].
// For any other message the error says why it was not delivered.
func (p *Proxy) run(ctx context.Context, table *routeTable, to *route, r *request, receiver upstream.Receiver) error {
	return p.newCall(ctx, table, to, r, receiver).run()
}

func (c *call) run() error {
	c.route.calls.Add(1)
	defer c.route.calls.Add(-1)
	if c.p.options.Observer != nil {
		defer c.observe()()
	}
	err := c.admit()
	if err == nil {
		err = c.reserve()
	}
	if held, ok := errors.AsType[*needsApproval](err); ok {
		c.refund()
		if err = c.park(held); err == nil {
			return c.follow(held)
		}
	}
	if err == nil {
		err = c.recordStart()
	}
	if err != nil {
		c.refund()
		return c.conclude(err, false)
	}
	err = c.send()
	sent := !errors.Is(err, upstream.ErrNotSent) && !errors.Is(err, upstream.ErrSessionLost)
	if !sent {
		c.left = false
		c.refund()
		c.route.forgetCatalogs()
	}
	return c.conclude(err, sent)
}

func (p *Proxy) newCall(ctx context.Context, table *routeTable, to *route, r *request, receiver upstream.Receiver) *call {
	return &call{
		request: *r, ctx: ctx, p: p, table: table, route: to, set: p.options.Policy.Current(), to: receiver,
		client: r.client(newCallID()), began: time.Now(),
		input: policy.RequestInput{
			Method: r.method, Caller: r.caller, Address: r.address,
			Upstream: policy.Upstream{Name: to.Name, Profile: to.Profile},
		},
	}
}

func newCallID() string {
	var id [10]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// admit finds what the request names, and asks policy.
func (c *call) admit() (err error) {
	if c.input.Caller.Marks, err = c.p.options.Ledger.Marks(c.ctx, c.caller.ID); err != nil {
		return storeError(err)
	}
	if c.input.Upstream.Launch, err = c.route.Upstream.Launch(c.ctx); err != nil {
		return err
	}
	if err := c.resolve(); err != nil {
		return err
	}
	if err := c.resume(); err != nil {
		return err
	}
	return c.decideOrJoin()
}

func (c *call) reserve() error {
	limits := c.decision.Limits
	if c.resumed != nil && len(limits)+len(c.resumed.Approved) > 0 {
		// The first round paid and was approved for this one, but not for a replay of it.
		ticket := c.resumed.ticket()
		spent, _, err := c.p.options.Ledger.Reserve(c.ctx, ticket)
		if err != nil {
			return storeError(err)
		}
		if spent == nil {
			c.charged, c.approved, limits = ticket, c.resumed.Approved, nil
		}
	}
	if err := c.charge(limits); err != nil {
		return err
	}
	for _, limit := range limits {
		c.noteRules(limit.Rule)
	}
	return c.mark(c.decision.Marks)
}

func (c *call) mark(marks []policy.Mark) error {
	if len(marks) == 0 {
		return nil
	}
	if err := c.p.options.Ledger.Mark(c.ctx, c.caller.ID, marks); err != nil {
		return storeError(err)
	}
	return nil
}

func (c *call) refund() {
	if len(c.charged) == 0 {
		return
	}
	if err := c.p.options.Ledger.Refund(context.WithoutCancel(c.ctx), c.charged); err != nil {
		c.p.options.Log.Error("a call that never left stays counted against its limits", "call_id", c.client.ID, "error", err)
	}
	c.charged = nil
}

func (c *call) send() (err error) {
	c.left = true
	defer func() {
		if c.hasAsked {
			c.p.questions.forget(c)
		}
	}()
	switch c.method {
	case methodListen:
		return c.route.Upstream.Listen(c.ctx, &c.client, c)
	case methodEnd:
		return c.route.Upstream.End(c.ctx, &c.client)
	}
	err = c.sendInTime()
	if err == nil && !c.answered && wire.IsRequest(c.message) {
		return errNoResponse
	}
	return err
}

// conclude records and answers a call that the app has not answered.
func (c *call) conclude(err error, sent bool) error {
	if c.answered {
		return nil
	}
	if _, refused := errors.AsType[*refusal](err); refused {
		return c.refuse(c.asRefusal(err))
	}
	if err == nil || c.listens() && sent && (c.ctx.Err() != nil || errors.Is(err, upstream.ErrNoStream)) {
		if c.message.Method == "" || wire.IsRequest(c.message) {
			_ = c.recordEnd(outcomeOK, "") // nothing is left to withhold
		}
		if errors.Is(err, upstream.ErrNoStream) {
			return err
		}
		return nil
	}
	outcome, text := outcomeError, c.maskText(failureText(c.route, err))
	if cause := context.Cause(c.ctx); errors.Is(cause, upstream.ErrCancelled) || errors.Is(cause, context.Canceled) {
		text = "The client cancelled the request, or hung up."
		if c.own != nil {
			text = "Postern stopped waiting for the answer."
		}
	}
	if sent && c.input.Action.Risk != policy.RiskRead {
		outcome, text = outcomeUnknown, text+" The call may have run, so check before you repeat it."
	}
	c.failure = text
	_ = c.recordEnd(outcome, text) // the answer is an error either way
	switch {
	case errors.Is(err, upstream.ErrSessionLost):
		return upstream.ErrSessionLost
	case !wire.IsRequest(c.message):
		return errors.New(text)
	case c.method == wire.CallTool:
		return c.deliver(toolError(&c.request, text, nil))
	}
	return c.deliver(wire.Errorf(wire.CodeInternal, "%s", text).Response(c.message.ID))
}

func failureText(of *route, err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	return fmt.Sprintf("The upstream %q failed: %s.", of.Name, strings.TrimSuffix(err.Error(), "."))
}

func (c *call) refuse(refused *refusal) error {
	c.refused, c.record.Rules = refused, nil
	c.noteRules(refused.rules()...)
	_ = c.recordEnd(outcomeDenied, refused.message) // the answer is a refusal either way
	if !wire.IsRequest(c.message) {
		return refused
	}
	return c.deliver(refused.response(&c.request, c.client.ID))
}

// deliver passes on the response. A client that has left is not an error of the call's.
func (c *call) deliver(response wire.Message) error {
	c.answered = true
	_ = c.to.Receive(response)
	return nil
}

func (c *call) maskText(text string) string {
	if c.masker == nil {
		return c.p.maskUndecided(c.table, c.route, text)
	}
	return c.masker.Text(text)
}
