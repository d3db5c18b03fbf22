package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

// outcome is what became of a call. All of it is masked.
type outcome struct {
	status   dispatch.Status
	recorded string // its outcome in the audit log, or "" if it gets no record
	sent     bool   // the app may have got the request

	// At most one of these is set. A notification that was delivered, or a stream that has ended, has none.
	response wire.Message // from the app
	refusal  *refusal
	failure  *failure
}

// failure says why the upstream gave no answer.
type failure struct {
	text  string
	cause error // not masked; only for errors.Is
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

// details passes on an app's Retry-After, or is nil.
func (f *failure) details() wire.Object {
	wait := upstream.RetryAfter(f.cause)
	if wait == 0 {
		return nil
	}
	return wire.Object{}.WithObject("postern/failure", wire.Object{}.With("retry_after", wire.Int(int64(wait.Seconds()))))
}

func answered(response wire.Message, recorded string) outcome {
	return outcome{status: dispatch.Answered, recorded: recorded, sent: true, response: response}
}

// stopped is the outcome of a call that has not reached the app.
func stopped(c *call, d *decision, err error) outcome {
	if _, refused := errors.AsType[*refusal](err); !refused {
		return failed(c, d, err, false)
	}
	out := outcome{status: dispatch.Denied, recorded: audit.OutcomeDenied, refusal: shownRefusal(c, d, err)}
	if out.refusal.cause != nil || out.refusal.rule == ruleLookup {
		out.status = dispatch.NotSent
	}
	return out
}

// withheld is the outcome of a call whose answer the caller may not see.
func withheld(c *call, d *decision, err error) outcome {
	out := stopped(c, d, refusalOf(err))
	if out.sent = true; c.listens() {
		return out
	}
	if out.status = dispatch.Unknown; d.Input.Action.Risk != policy.RiskRead && !out.refusal.unfinished {
		out.refusal.message += "\nThe call has run; only its answer is withheld."
	}
	return out
}

// failed is the outcome of a call that the upstream could not take, or did not answer.
func failed(c *call, d *decision, err error, sent bool) outcome {
	if needed, ok := errors.AsType[*upstream.SignInError](err); ok && !sent {
		return signInNeeded(c, d, needed)
	}
	out := outcome{status: dispatch.NotSent, recorded: audit.OutcomeError, sent: sent, failure: &failure{cause: err}}
	switch cause := context.Cause(c.ctx); {
	case !errors.Is(cause, upstream.ErrCancelled) && !errors.Is(cause, context.Canceled):
		out.failure.text = failureText(c.route, err, func(text string) string { return c.maskText(d, text) })
	case c.own != nil:
		out.failure.text = "Postern stopped waiting for the answer."
	default:
		out.failure.text = "The client cancelled the request, or hung up."
	}
	if sent {
		out.status = dispatch.Unknown
	}
	if sent && d.Input.Action.Risk != policy.RiskRead {
		out.recorded = audit.OutcomeUnknown
		out.failure.text += " The call may have run, so check before you repeat it."
	}
	return out
}

// failureText cuts a long cause only after masking it, since no mask would know half a secret.
func failureText(of *route, err error, mask func(string) string) string {
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	return fmt.Sprintf("The upstream %q failed: %.2000s.", of.Name, strings.TrimSuffix(mask(err.Error()), "."))
}

// deliver gives a request its response, whatever happened, unless the error is
// [upstream.ErrSessionLost]. For any other message the error says why it was not passed on.
func (o *outcome) deliver(c *call, to upstream.Receiver) error {
	response, err := o.answer(c)
	if response.Result != nil || response.Error != nil {
		_ = to.Receive(response) // a client that has left is no error of the call's
	}
	return err
}

// answer is the response that the sender gets, which is empty if it gets none.
func (o *outcome) answer(c *call) (wire.Message, error) {
	response := o.response
	switch isRequest := wire.IsRequest(c.message); {
	case o.failure != nil && (!isRequest || errors.Is(o.failure, upstream.ErrSessionLost)):
		return wire.Message{}, o.failure
	case o.failure != nil && c.wantsToolResult():
		response = toolError(&c.request, o.failure.text, o.failure.details())
	case o.failure != nil:
		internal := wire.Error{Code: wire.CodeInternal, Message: o.failure.text}
		if details := o.failure.details(); details != nil {
			internal.Data = details.Bytes()
		}
		response = internal.Response(c.message.ID)
	case o.refusal != nil && !isRequest:
		return wire.Message{}, o.refusal
	case o.refusal != nil:
		response = o.refusal.response(&c.request, c.client.ID)
	case c.query != "":
		response = searchResult(c, wire.ObjectOf(response.Result))
	}
	return response, nil
}

// reason says why there is no answer.
func (o *outcome) reason() string {
	switch {
	case o.refusal != nil:
		return o.refusal.message
	case o.failure != nil:
		return o.failure.text
	}
	return ""
}

// forward runs a client's request, and answers it as [outcome.deliver] does.
func (p *Proxy) forward(ctx context.Context, table *routeTable, to *route, r *request, receiver upstream.Receiver) error {
	if to.accounts != nil && r.canWait() {
		return linkOffer{r, p, table, to, receiver}.forward(ctx)
	}
	c := p.newCall(ctx, table, to, r)
	out := c.run(receiver)
	return out.deliver(c, receiver)
}
