package proxy

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const refusalKey = "postern/refusal"

// The rules of refusals that no Rego rule makes.
const (
	ruleProtocol     = "protocol"
	ruleUnknown      = "unknown"
	ruleHidden       = "hidden"
	ruleSchema       = "schema"
	ruleDoor         = "door"
	ruleLookup       = "lookup"
	ruleFilter       = "filter"
	ruleApproval     = "approval"
	ruleTooManyHolds = "max-pending-holds"
	rulePolicyError  = "policy-error"
	ruleStoreError   = "store-error"
	ruleAuditError   = "audit-error"
)

// refusal is Postern's own no.
type refusal struct {
	rule       string
	others     []string // further rules that refuse too
	message    string
	unrecorded string // the rest of the message, for the caller alone
	retryAfter time.Duration
	approvalID string
	link       string // at which the caller can sign in to the app
	unfinished bool   // it is of the app's questions, so the call has not run to its end
	// disguise is sent in the refusal's place, and tells nothing of policy.
	disguise *wire.Error
	cause    error // for the log alone
}

func (r *refusal) Error() string { return r.message }

func (r *refusal) rules() []string { return append([]string{r.rule}, r.others...) }

func denied(denials []policy.Denial) *refusal {
	r := &refusal{rule: denials[0].Rule, message: denials[0].Message}
	for _, denial := range denials[1:] {
		r.others = append(r.others, denial.Rule)
		r.message += "\n" + denial.Message
	}
	return r
}

func heldBy(holds []policy.Hold) *refusal {
	denials := make([]policy.Denial, len(holds))
	for i, hold := range holds {
		denials[i] = policy.Denial{Rule: hold.Rule, Message: hold.Message}
	}
	return denied(denials)
}

// cannotWait refuses what a rule holds but nobody could release.
func cannotWait(holds []policy.Hold, why string) *refusal {
	refused := heldBy(holds)
	refused.message += "\n" + why
	return refused
}

func overLimit(limit *policy.Limit, retryAfter time.Duration) *refusal {
	r := &refusal{rule: limit.Rule, message: limit.Message, retryAfter: retryAfter}
	if r.message == "" {
		r.message = fmt.Sprintf("This call would pass the limit %q, of %s.", limit.Rule, limit.Max)
	}
	if retryAfter > 0 {
		r.message += fmt.Sprintf(" Try again in %s.", time.Duration(r.retrySeconds())*time.Second)
	}
	return r
}

func (r *refusal) retrySeconds() int64 { return int64(math.Ceil(r.retryAfter.Seconds())) }

func disguised(rule string, as *wire.Error) *refusal {
	return &refusal{rule: rule, message: as.Message, disguise: as}
}

func policyError(cause error) *refusal {
	return &refusal{rule: rulePolicyError, cause: cause, message: "The policy could not decide on this call, so it is refused. Postern's log has the cause."}
}

func storeError(cause error) *refusal {
	return &refusal{rule: ruleStoreError, cause: cause, message: "Postern's database failed, so the call is refused. Postern's log has the cause."}
}

func auditError(cause error) *refusal {
	return &refusal{rule: ruleAuditError, cause: cause, message: "The audit log cannot be written, so the call is refused. Postern's log has the cause."}
}

// refusalOf takes the error of a step that judges or masks.
func refusalOf(err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	if missing, ok := errors.AsType[*mask.MissingPathError](err); ok {
		return &refusal{rule: ruleFilter, message: "The answer is withheld: " + missing.Error() + "."}
	}
	return policyError(err)
}

// maxLoggedCauses is how many are logged in a burst. After that it is one a second.
const maxLoggedCauses = 200

// shownRefusal is [refusalOf] as the caller may see it. It logs any cause.
func shownRefusal(c *call, d *decision, err error) *refusal {
	shown := *refusalOf(err)
	if shown.cause == nil {
		shown.message, shown.unrecorded = c.maskText(d, shown.message), c.maskText(d, shown.unrecorded)
	} else if c.ctx.Err() == nil && c.p.causes.Allow() {
		c.p.services.Log.Error("a call is refused because a part failed", "rule", shown.rule, "call_id", c.client.ID,
			"upstream", c.route.Name, "error", c.maskText(d, shown.cause.Error()))
	}
	return &shown
}

func (r *refusal) details(callID string) []byte {
	details := wire.Object{}.With("rule", wire.Quote(r.rule))
	if callID != "" {
		details = details.With("call_id", wire.Quote(callID))
	}
	if r.retryAfter > 0 {
		details = details.With("retry_after", wire.Int(r.retrySeconds()))
	}
	if r.approvalID != "" {
		details = details.With("approval_id", wire.Quote(r.approvalID))
	}
	if r.link != "" {
		details = details.With("url", wire.Quote(r.link))
	}
	return details.Bytes()
}

func (r *refusal) asError(callID string) *wire.Error {
	if r.disguise != nil {
		return r.disguise
	}
	return &wire.Error{Code: wire.CodeRefused, Message: r.message + r.unrecorded, Data: wire.Object{}.With(refusalKey, r.details(callID)).Bytes()}
}

// response is a tool's result where it can be, so that the model reads why.
func (r *refusal) response(to *request, callID string) wire.Message {
	if !to.wantsToolResult() || r.disguise != nil {
		return r.asError(callID).Response(to.message.ID)
	}
	return toolError(to, r.message+r.unrecorded, wire.Object{}.With(refusalKey, r.details(callID)))
}

func textBlock(text string) []byte {
	return wire.Object{}.With("type", wire.Quote("text")).With("text", wire.Quote(text)).Bytes()
}

func toolError(to *request, text string, meta wire.Object) wire.Message {
	result := wire.Object{}.With("content", wire.Array([][]byte{textBlock(text)})).With("isError", wire.True).WithObject("_meta", meta)
	return ownResult(to, result)
}

// ownResult is a result that Postern gives itself.
func ownResult(to *request, result wire.Object) wire.Message {
	method := to.method
	if to.query != "" || to.signsIn {
		method = wire.CallTool
	}
	if to.modern() {
		result = wire.Completed(method, result)
	}
	return wire.Message{ID: to.message.ID, Result: result.Bytes()}
}
