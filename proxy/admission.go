package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxLookupRounds = 3
	maxLookups      = 64 // for one call
	lookupTimeout   = 15 * time.Second
)

// admission works out whether a call may go ahead.
type admission struct {
	*call
	d *decision
}

// admit returns a decision even with an error: it has as much as was found
// out, and says how the refusal and its record are masked.
func admit(c *call) (*decision, error) {
	a := admission{c, &decision{terms: terms{Input: policy.RequestInput{
		Method: c.method, Caller: c.caller, Address: c.address, Upstream: c.route.forPolicy(),
	}}}}
	if c.own != nil {
		c.own.Describe(&a.d.Input, &c.trail.record)
	}
	err := a.describe()
	if err == nil {
		err = resolver(a).resolve()
		a.d.Input.Method = c.method // a search has become a list
	}
	if err == nil {
		err = a.d.resume(c)
	}
	settled := false
	if err == nil {
		settled, err = a.findHold()
	}
	switch refused, isRefusal := errors.AsType[*refusal](err); {
	case err == nil && !settled:
		err = a.decide()
	case err == nil || isRefusal && refused.cause == nil:
		// The outcome no longer depends on policy, which only says how to mask the arguments for the record.
		if effects, err := a.ask(0); err == nil {
			_ = a.d.adopt(effects, c.table.masks) // without masks the arguments stay out of the record
		}
	}
	return a.d, err
}

// describe adds the caller's marks and the app's launch to policy's input.
func (a admission) describe() (err error) {
	if a.d.Input.Caller.Marks, err = a.p.services.Ledger.Marks(a.ctx, a.caller.ID); err != nil {
		return storeError(err)
	}
	ctx := a.ctx
	if a.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.patience)
		defer cancel()
	}
	a.d.Input.Upstream.Launch, err = a.route.Upstream.Launch(ctx)
	return err
}

// findHold looks for the hold of an equal call. It comes before policy: the rule that held that call may no longer apply,
// and the repeat must still not run beside it. Once the hold is settled, what it did may be why policy would refuse now.
func (a admission) findHold() (settled bool, err error) {
	holds := a.p.services.Holds
	if holds == nil || !holds.Keeps(a.caller.ID) || !a.canWait() || a.d.resumed != nil || a.approval() != nil {
		return false, nil
	}
	id, pending, err := holds.Find(a.ctx, holdKey(a.call, a.d))
	if err != nil {
		return false, storeError(err)
	}
	a.d.joins = id
	return id != "" && !pending, nil
}

// decide asks postern.request, and refuses what it refuses.
func (a admission) decide() error {
	effects, err := a.ask(maxLookupRounds)
	if err == nil {
		err = a.d.adopt(effects, a.table.masks)
	}
	if refused, ok := errors.AsType[*refusal](err); err == nil || ok && refused.rule == rulePolicyError {
		a.trail.trial(a.d, effects)
	}
	switch {
	case err != nil:
		return err
	case len(effects.Denials) > 0:
		return denied(effects.Denials)
	case len(effects.Holds) > 0 && !a.canWait():
		return cannotWait(effects.Holds, "Only tools/call, prompts/get and resources/read can wait for approval, so this request is refused.")
	}
	return a.checkDoor()
}

// ask finds the request's action and returns policy's answer, after so many rounds of look-ups at most.
func (a admission) ask(rounds int) (*policy.Decision, error) {
	input := &a.d.Input
	input.Action = policy.Action{Name: a.method, Arguments: a.arguments()}
	if a.method == wire.CallTool {
		input.Action.Name = input.Tool.Name
	}
	length := len(input.Action.Arguments)
	action, err := budget.Decode(a.ctx, length, func() (policy.Action, error) { return a.set.Action(a.ctx, input) })
	if err != nil {
		return nil, policyError(err)
	}
	if a.canWait() { // the requests that carry arguments of the caller's choice
		if action.Secrets, err = a.table.masks.Outgoing(a.ctx, a.set, a.arguments()); err != nil {
			return nil, policyError(err)
		}
		a.trail.record.Secrets = action.Secrets
	}
	for input.Action, input.Facts = action, nil; ; rounds-- {
		effects, err := budget.Decode(a.ctx, length, func() (*policy.Decision, error) { return a.set.Request(a.ctx, input) })
		switch {
		case err != nil:
			return nil, policyError(err)
		case len(effects.Lookups) == 0:
			return effects, nil
		case rounds == 0 || len(input.Facts)+len(effects.Lookups) > maxLookups:
			return nil, policyError(fmt.Errorf("the policy wants more than %d rounds of look-ups, or more than %d in all", maxLookupRounds, maxLookups))
		case input.Facts == nil:
			input.Facts = map[string]json.RawMessage{}
		}
		for _, lookup := range effects.Lookups {
			if input.Facts[lookup.Name], err = a.lookUp(lookup); err != nil {
				return nil, err
			}
			length += len(input.Facts[lookup.Name])
		}
	}
}

// lookUp calls a tool around policy, and returns its result unmasked.
func (a admission) lookUp(lookup policy.Lookup) (json.RawMessage, error) {
	// A call that kept an answer's memory while it waited for its own would hold up the answers that it waits behind.
	reading := budget.From(a.ctx).Sibling()
	defer reading.Close(false)
	ctx, cancel := context.WithTimeout(budget.With(a.ctx, reading), lookupTimeout)
	defer cancel()
	r := a.derive(wire.CallTool, wire.Object{}.With("name", wire.Quote(lookup.Tool)).With("arguments", lookup.Arguments))
	client := r.client(newCallID())
	record := recordOf(r, client.ID, a.route.Name, a.set)
	record.Tool, record.For = lookup.Tool, a.client.ID

	readOnly := false
	tools, _ := a.lists().Own(catalog.Tools)
	if listed := tools.Named(catalog.Tools.Expose(a.route.Prefix, lookup.Tool)); listed != nil {
		readOnly = wire.ObjectOf(listed.Annotations).True("readOnlyHint")
		client.Params, _ = listed.Schema().Headers(r.arguments(), nil, false) // with none sent, none can disagree
	}
	if !readOnly {
		if err := a.trail.checkRoom(); err != nil {
			return nil, err
		}
		if err := a.trail.write("start", &record); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	response, err := askDirectly(ctx, a.route, &client, r)
	result, outcome := wire.ObjectOf(response.Result), audit.OutcomeOK
	if result == nil || result.True("isError") || result.String("resultType") == inputRequired {
		outcome = audit.OutcomeError
	}
	finishRecord(&record, began, outcome, "")
	record.Arguments = r.arguments()
	a.trail.lookups = append(a.trail.lookups, record)

	why := fmt.Sprintf("The policy looks up %q before it allows this call", lookup.Name)
	switch {
	case errors.Is(err, upstream.ErrSessionLost), upstream.NeedsSignIn(err):
		return nil, err
	case err != nil:
		return nil, &refusal{rule: ruleLookup, message: why + ". " + failureText(a.route, err, func(text string) string { return a.maskText(a.d, text) })}
	case outcome != audit.OutcomeOK:
		// What the app said may hold what the caller is not to see.
		return nil, &refusal{rule: ruleLookup, message: why + ", and the app answered that with an error. Check that what the arguments name exists."}
	case !budget.From(a.ctx).Carry(len(response.Result)):
		return nil, &refusal{rule: ruleLookup, message: why + ". " + errNoMemory.Message}
	}
	return bytes.Clone(response.Result), nil // its buffer may be twice as long
}
