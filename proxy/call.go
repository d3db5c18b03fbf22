package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

const defaultCallTimeout = 30 * time.Minute

var (
	errNoResponse = errors.New("it sent no response")
	// errCallTimeout tells the upstream to cancel the call at the app.
	errCallTimeout = fmt.Errorf("%w by Postern", upstream.ErrCancelled)
)

// call is one request to one upstream: what all the steps of [call.run] share.
type call struct {
	request
	ctx    context.Context // kept, because the methods of an upstream.Receiver get none
	p      *Proxy
	table  *routeTable
	route  *route
	set    *policy.Set     // the policy that was in force when the call began
	client upstream.Client // the sender, as the upstream is told of it
	trail  trail
}

func (p *Proxy) newCall(ctx context.Context, table *routeTable, to *route, r *request) *call {
	c := &call{request: *r, ctx: ctx, p: p, table: table, route: to, set: p.services.Policy.Current(), client: r.client(newCallID())}
	if approval := r.approval(); approval != nil {
		c.client.ID = approval.CallID
	}
	c.trail = newTrail(c)
	return c
}

func newCallID() string {
	var id [10]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// run is the path that every request takes. Progress and questions go to the
// receiver as they come; the response is in the outcome.
func (c *call) run(to upstream.Receiver) (out outcome) {
	c.route.calls.Add(1)
	defer c.route.calls.Add(-1)
	if c.p.services.Observer != nil {
		defer observe(c)(&out)
	}

	// Find what the request names, hide, check the arguments, and ask postern.request.
	d, err := admit(c)
	if err == nil {
		err = c.checkSignIn(d)
	}
	if err != nil {
		return c.end(d, stopped(c, d, err))
	}
	if d.joins != "" {
		return c.end(d, waiter{c, d, to}.collect(d.joins, true))
	}

	// Reserve the limits, or wait for a person.
	limits := reservation{call: c, decision: d}
	holds, err := limits.take()
	if len(holds) > 0 {
		limits.refund()
		return waiter{c, d, to}.hold(holds)
	}
	if err == nil {
		err = c.trail.start(d)
	}
	if err != nil {
		limits.refund()
		return c.end(d, stopped(c, d, err))
	}

	// Send it, and put each message that comes back through postern.list, postern.response, filters and masks.
	review := newReviewer(c, d, to)
	out = review.finish(c.sendOrStandIn(review))
	if !out.sent {
		limits.refundAllButRates()
	} else if c.query == "" { // a search is answered without the app
		c.trail.acts = true
	}
	if !out.sent && out.refusal == nil {
		c.route.lists.Invalidate() // the app may be restarting
	}
	return c.end(d, out)
}

// send passes the request to the upstream, or answers it from what Postern has kept.
func (c *call) send(to *reviewer) error {
	if c.checksApps() {
		if err := c.route.reach(c.ctx); err != nil {
			return fmt.Errorf("%w: %w", upstream.ErrNotSent, err)
		}
	}
	switch {
	case c.method == methodListen:
		if err := resubscribe(c); err != nil {
			return err
		}
		return c.route.Upstream.Listen(c.ctx, &c.client, to)
	case c.method == methodEnd:
		return c.route.Upstream.End(c.ctx, &c.client)
	case c.listens():
		return c.route.Upstream.Send(c.ctx, &c.client, c.message, to)
	case c.query != "":
		return to.receiveSearch()
	case c.patience > 0:
		return to.receiveKnownList(catalog.ListedBy(c.method))
	case to.decision.task != nil && to.decision.task.Kept != nil:
		return to.receiveKeptTask()
	}
	timeout := cmp.Or(c.route.CallTimeout, defaultCallTimeout)
	ctx, cancel := context.WithTimeoutCause(c.ctx, timeout, errCallTimeout)
	defer cancel()
	err := c.route.Upstream.Send(ctx, &c.client, c.message, to)
	if err != nil && errors.Is(context.Cause(ctx), errCallTimeout) && !errors.Is(err, upstream.ErrNotSent) {
		return fmt.Errorf("it had not answered after %s, so the call was cancelled. If it needs longer, raise its call_timeout", timeout)
	}
	return err
}

// end writes the call's audit record. An answer that cannot be recorded is withheld.
func (c *call) end(d *decision, out outcome) outcome {
	if err := c.trail.end(d, &out); err != nil && out.status == dispatch.Answered && wire.IsRequest(c.message) {
		out = withheld(c, d, auditError(err))
		_ = c.trail.end(d, &out) // the answer is a refusal either way
	}
	return out
}

// maskText masks text that an app or a client may have had a hand in.
func (c *call) maskText(d *decision, text string) string {
	if d.masker == nil {
		return c.table.masks.Undecided(c.set, d.Input.Upstream, &d.Input, text)
	}
	return d.masker.Text(text)
}

// lists is what the app shows the sender.
func (c *call) lists() catalog.View { return c.route.listsFor(&c.request) }
