package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

const (
	approvalKey   = "postern/approval"
	firstProgress = 100 * time.Millisecond // a kept result needs none
	progressEvery = 5 * time.Second
)

// waiter files a call that has to wait for a person, and answers it with what becomes of its hold.
type waiter struct {
	*call
	d  *decision
	to upstream.Receiver
}

// holdKey is the same for a repeat. It has the scopes, so that a narrower credential of the caller's collects nothing.
func holdKey(c *call, d *decision) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q %q ", c.caller.ID, slices.Sorted(slices.Values(c.caller.Scopes)), c.route.Name, c.method, d.Input.Tool.Name)
	if c.own != nil && c.approval() == nil {
		sum.Write([]byte(c.own.Purpose()))
	}
	sum.Write(wire.Canonical(c.arguments()))
	return hex.EncodeToString(sum.Sum(nil))
}

func (w waiter) hold(rules []policy.Hold) outcome {
	id, joined, err := w.park(rules)
	switch {
	case err != nil:
		return w.end(w.d, stopped(w.call, w.d, err))
	case joined: // a racing repeat has filed it
		return w.end(w.d, w.collect(id, true))
	}
	// The call is on record at once, and its release has a record of its own.
	w.trail.record.ApprovalID, w.trail.acts = id, true
	held := w.end(w.d, outcome{status: dispatch.Held, recorded: audit.OutcomeHeld, refusal: shownRefusal(w.call, w.d, heldBy(rules))})
	if w.own != nil {
		return held
	}
	return w.collect(id, false)
}

func (w waiter) park(rules []policy.Hold) (id string, joined bool, err error) {
	switch {
	case w.p.services.Holds == nil:
		return "", false, cannotWait(rules, "This proxy has nobody to approve calls, so it is refused.")
	case w.d.resumed != nil:
		return "", false, cannotWait(rules, "No approval covers this round of the call, or its requestState has been used before. Make the call again without it.")
	}
	if err := w.p.services.Audit.Room(); err != nil {
		return "", false, auditError(err)
	}
	hold, err := w.describe(rules)
	if err != nil {
		return "", false, policyError(err)
	}
	switch id, joined, err = w.p.services.Holds.Park(w.ctx, hold); {
	case errors.Is(err, dispatch.ErrTooManyHolds):
		return "", false, &refusal{rule: ruleTooManyHolds, message: fmt.Sprintf(
			"This call needs approval, and %d of this caller's calls are waiting already, which is the limit. Try again once some have been decided.", hold.MaxPending)}
	case err != nil:
		return "", false, storeError(err)
	}
	return id, joined, nil
}

// describe returns what the approver sees, and what runs on release.
func (w waiter) describe(rules []policy.Hold) (*dispatch.HeldRequest, error) {
	masker, err := w.table.masks.ForApprover(w.d.Masks)
	if err != nil {
		return nil, err
	}
	approval := &dispatch.Approval{CallID: w.client.ID, Address: w.address, Revision: w.revision}
	for _, rule := range rules {
		rule.Message = w.maskText(w.d, rule.Message)
		approval.Rules = append(approval.Rules, rule)
	}
	// The app may list the tool only for such a client. A 2025 one cannot be asked anything once the call is released.
	capabilities, info := w.self()
	if !w.modern() {
		capabilities = wire.Object{}.With("extensions", wire.ObjectOf(capabilities).Value("extensions")).Bytes()
	}
	approval.Meta = wire.Object{}.With(wire.MetaCapabilities, capabilities).With(wire.MetaClientInfo, info).Bytes()
	var again dispatch.Request
	if w.own != nil {
		again = *w.own
	}
	again.Upstream, again.Method, again.Tool, again.Arguments = w.route.Name, w.method, w.d.Input.Tool.Name, w.arguments()
	again.Caller, again.Approval = w.caller, approval
	hold := &dispatch.HeldRequest{Key: holdKey(w.call, w.d), Call: again, Action: w.d.Input.Action, MaxPending: w.set.MaxPendingHolds(w.caller), Attended: w.own == nil}
	if before := w.approval(); before != nil {
		hold.Replaces, approval.Revision = before.ID, before.Revision
	}
	hold.Action.Arguments, err = masker.Value(wire.Canonical(w.arguments())) // needless escapes would hide the text
	return hold, err
}

// collect waits for a hold for as long as a client may. The outcome is recorded only for a repeat.
func (w waiter) collect(id string, repeat bool) outcome {
	if w.trail.record.ApprovalID = id; w.own != nil { // Postern's own callers do not wait
		return outcome{status: dispatch.Held, recorded: audit.OutcomeHeld, refusal: &refusal{rule: ruleApproval, message: "The call is held."}}
	}
	end, err := w.await(id)
	if err != nil {
		return stopped(w.call, w.d, storeError(err))
	}
	w.trail.record.ApprovalID = end.ApprovalID
	w.trail.noteRules(end.Rules...)
	// The content reaches the caller only now, and its marks may have been cleared since the call ran.
	if repeat && end.Status == dispatch.Answered {
		if err := setMarks(w.call, &w.d.terms, w.d.masker, w.d.marks); err != nil {
			return stopped(w.call, w.d, err)
		}
	}
	result := wire.ObjectOf(end.Result)
	switch asks := result.String("resultType") == inputRequired; {
	case end.Status != dispatch.Answered:
	case end.Error != nil:
		return w.kept(wire.Message{Error: keptError(wire.ObjectOf(end.Error), end.ApprovalID, repeat)})
	case !asks:
		return w.kept(wire.Message{Result: w.keptResult(result, end.ApprovalID, repeat)})
	case w.modern():
		return w.kept(wire.Message{Result: end.Result})
	default:
		end.Message = "The call was released, and the app has questions that this client cannot be asked."
	}
	out := outcome{status: dispatch.Denied, recorded: audit.OutcomeDenied, refusal: &refusal{rule: ruleApproval, message: end.Message, approvalID: end.ApprovalID}}
	if len(end.Rules) > 0 {
		out.refusal.rule, out.refusal.others = end.Rules[0], end.Rules[1:]
	}
	switch end.Status {
	case dispatch.Held:
		out.status, out.recorded = end.Status, audit.OutcomeHeld
	case dispatch.Unknown:
		out.status, out.recorded = end.Status, audit.OutcomeDuplicate
	}
	return out
}

func (w waiter) await(id string) (end dispatch.Outcome, err error) {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	defer context.AfterFunc(w.p.accepting, cancel)() // the hold outlasts a restart; the wait need not
	done := make(chan struct{})
	go func() {
		defer close(done)
		end, err = w.p.services.Holds.Await(ctx, id)
	}()
	token := w.params.Object("_meta").Value(wire.MetaProgress)
	for step, wait := 1, firstProgress; token != nil && w.streams; step, wait = step+1, progressEvery {
		select {
		case <-done:
			return end, err
		case <-time.After(wait):
		}
		params := wire.Object{}.With(wire.MetaProgress, token).With("progress", wire.Int(step)).With("message", wire.Quote("Waiting for approval "+id+"."))
		_ = w.to.Receive(wire.Message{Method: wire.Progress, Params: params.Bytes()}) // a client that has left ends ctx
	}
	<-done
	return end, err
}

// kept answers with the response that the released call got. A client that asked for a task gets one that has ended.
func (w waiter) kept(response wire.Message) outcome {
	if w.asksForTask() && response.Result != nil {
		var err error
		if response.Result, err = w.p.tasks.keep(w.call, w.d, response.Result); err != nil {
			return stopped(w.call, w.d, err)
		}
	}
	response.ID = w.message.ID
	return answered(response, audit.OutcomeDuplicate)
}

func notRunAgain(approvalID string) string {
	return fmt.Sprintf("This is the answer from when the call ran under approval %s. It was not run again.", approvalID)
}

func (w waiter) keptResult(result wire.Object, approvalID string, repeat bool) []byte {
	if !w.modern() {
		result = wire.WithMeta(result.Without("resultType", "ttlMs", "cacheScope"), wire.MetaServerInfo, nil)
		if structured := result.Get("structuredContent"); structured != nil && !wire.IsObject(structured) {
			result = result.Without("structuredContent")
		}
	}
	details := wire.Object{}.With("approval_id", wire.Quote(approvalID))
	if repeat {
		details = details.With("repeat", wire.True)
	}
	if repeat && w.method == wire.CallTool {
		result = result.With("content", wire.Array(append(wire.Elements(result.Get("content")), textBlock(notRunAgain(approvalID)))))
	}
	return wire.WithMeta(result, approvalKey, details.Bytes()).Bytes()
}

func keptError(failure wire.Object, approvalID string, repeat bool) []byte {
	if repeat {
		failure = failure.With("message", wire.Quote(failure.String("message")+"\n"+notRunAgain(approvalID)))
	}
	return failure.Bytes()
}
