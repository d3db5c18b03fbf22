package proxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	// A call waits this long for its person to sign in. Clients give up after a minute.
	signInPatience = 50 * time.Second

	signInKey    = "postern_sign_in"
	signInPrefix = "sign-in." // of a requestState, and of the id of a question
	elicit       = "elicitation/create"
)

// linkOffer puts the link of a call that needs a sign-in before the person, where the client can do that, and then
// makes the call. If it cannot, or the person does not sign in, the call gets its refusal, which has the link as text.
// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation
type linkOffer struct {
	*request
	p     *Proxy
	table *routeTable
	route *route
	to    upstream.Receiver
}

func (o linkOffer) forward(ctx context.Context) error {
	offered := o.resume(ctx)
	c := o.p.newCall(ctx, o.table, o.route, o.request)
	out := c.run(o.to)
	if offered || out.refusal == nil || out.refusal.link == "" || !o.opensLinks() {
		return out.deliver(c, o.to)
	}
	params := wire.Object{}.With("mode", wire.Quote("url")).With("url", wire.Quote(out.refusal.link)).
		With("message", wire.Quote(fmt.Sprintf("Sign in to %s with your own account.", o.route.Name)))
	if o.modern() {
		if response, err := o.inputRequired(params); err == nil {
			out = answered(response, "")
			c.query = "" // this is no list for a search to show
		}
	} else if o.streams && o.ask(ctx, params) {
		c = o.p.newCall(ctx, o.table, o.route, o.request)
		out = c.run(o.to)
	}
	return out.deliver(c, o.to)
}

// opensLinks leaves out a later round of the app's own questions, whose state the offer would replace.
func (o linkOffer) opensLinks() bool {
	capabilities, _ := o.self()
	return wire.ObjectOf(capabilities).Object("elicitation").Value("url") != nil && o.params.Value("requestState") == nil
}

func (o linkOffer) purpose() string {
	return fmt.Sprintf("sign-in %q %q %q %q %x", o.caller.ID, o.route.Name, o.method, o.params.String("name"), sha256.Sum256(wire.Canonical(o.arguments())))
}

func (o linkOffer) inputRequired(params wire.Object) (wire.Message, error) {
	state, err := o.p.box.Seal(o.purpose(), time.Now().Add(continuationLife).Unix())
	question := wire.Object{}.With("method", wire.Quote(elicit)).WithObject("params", params)
	result := wire.Object{}.With("resultType", wire.Quote(inputRequired)).
		WithObject("inputRequests", wire.Object{}.WithObject(signInKey, question)).With("requestState", wire.Quote(signInPrefix+state))
	return wire.Message{ID: o.message.ID, Result: result.Bytes()}, err
}

// resume takes a 2026 client's answer out of the request. Accepting says only that the link was opened, so it waits.
func (o linkOffer) resume(ctx context.Context) (offered bool) {
	var expires int64
	sealed, ours := strings.CutPrefix(o.params.String("requestState"), signInPrefix)
	if !ours || !o.p.box.Open(o.purpose(), sealed, &expires) || time.Now().Unix() > expires {
		return false // admission refuses a state that it cannot open either
	}
	accepted := o.params.Object("inputResponses").Object(signInKey).String("action") == "accept"
	o.setParams(o.params.Without("requestState", "inputResponses"))
	if accepted {
		o.await(ctx)
	}
	return true
}

// await reports whether the caller has signed in.
func (o linkOffer) await(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, signInPatience)
	defer cancel()
	defer context.AfterFunc(o.p.accepting, cancel)()
	client := o.client("")
	o.route.accounts.AwaitSignIn(ctx, &client.Call)
	return ctx.Err() == nil
}

// ask puts the question to a 2025 client, and reports whether the caller has signed in.
// https://modelcontextprotocol.io/specification/2025-11-25/client/elicitation
func (o linkOffer) ask(ctx context.Context, params wire.Object) bool {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	id := wire.Quote(signInPrefix + rand.Text())
	o.p.offers.Store(string(id), giveUp)
	defer o.p.offers.Delete(string(id))
	o.to.Streaming()
	if o.to.Receive(wire.Message{ID: id, Method: elicit, Params: params.With("elicitationId", id).Bytes()}) != nil || !o.await(ctx) {
		return false
	}
	_ = o.to.Receive(wire.Message{Method: "notifications/elicitation/complete", Params: wire.Object{}.With("elicitationId", id).Bytes()}) // a client that has left ends ctx
	return true
}

// answersOffer reports whether a client's answer is to an offer, and ends the wait unless it accepts. Only that client knows the id.
func (p *Proxy) answersOffer(answer wire.Message) bool {
	giveUp, found := p.offers.Load(string(answer.ID))
	if found && wire.ObjectOf(answer.Result).String("action") != "accept" {
		giveUp.(context.CancelFunc)()
	}
	return found
}
