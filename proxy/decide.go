package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxLookupRounds = 3
	maxLookups      = 64 // for one call
	lookupTimeout   = 15 * time.Second
)

// decide asks postern.request, with as many rounds of look-ups as it wants.
func (c *call) decide() error {
	if err := c.findAction(); err != nil {
		return err
	}
	for round := 0; ; round++ {
		decision, err := c.set.Request(c.ctx, &c.input)
		if err != nil {
			c.recordTrial(nil)
			return policyError(err)
		}
		if len(decision.Lookups) == 0 {
			err := c.adopt(decision) // first, so that its masks cover the trial's record
			c.recordTrial(decision)
			return err
		}
		if round == maxLookupRounds || len(c.input.Facts)+len(decision.Lookups) > maxLookups {
			return policyError(fmt.Errorf("the policy wants more than %d rounds of look-ups, or more than %d in all", maxLookupRounds, maxLookups))
		}
		if c.input.Facts == nil {
			c.input.Facts = map[string]json.RawMessage{}
		}
		for _, lookup := range decision.Lookups {
			if c.input.Facts[lookup.Name], err = c.lookUp(lookup); err != nil {
				return err
			}
		}
	}
}

func (c *call) findAction() error {
	c.input.Action = policy.Action{Name: c.method, Arguments: c.arguments()}
	if c.method == wire.CallTool {
		c.input.Action.Name = c.input.Tool.Name
	}
	action, err := c.set.Action(c.ctx, &c.input)
	if err != nil {
		return policyError(err)
	}
	c.input.Action = action
	return nil
}

func (c *call) adopt(decision *policy.Decision) error {
	masker, err := c.table.masks.Compile(decision.Masks, decision.Filters)
	if err != nil {
		return policyError(err)
	}
	c.decision, c.masker = decision, masker
	if err := c.recordLookups(); err != nil {
		return err
	}
	if len(decision.Denials) > 0 {
		return denied(decision.Denials)
	}
	if len(decision.Holds) > 0 && !c.canWait() {
		return cannotWait(decision.Holds, "Only tools/call, prompts/get and resources/read can wait for approval, so this request is refused.")
	}
	return nil
}

// learnMasks asks policy about a call that is refused anyway, so that its arguments can be recorded.
func (c *call) learnMasks() {
	if c.findAction() != nil {
		return
	}
	if decision, err := c.set.Request(c.ctx, &c.input); err == nil && len(decision.Lookups) == 0 {
		_ = c.adopt(decision) // only its masks count
	}
}

// redecide holds an open stream to the policy now in force.
func (c *call) redecide() error {
	current := c.p.options.Policy.Current()
	if current == c.set {
		return nil
	}
	c.set, c.input.Facts = current, nil
	return c.decide()
}

// lookUp calls a tool around policy, and returns its result unmasked.
func (c *call) lookUp(lookup policy.Lookup) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(c.ctx, lookupTimeout)
	defer cancel()
	r := c.derive(wire.CallTool, wire.Object{}.With("name", wire.Quote(lookup.Tool)).With("arguments", lookup.Arguments))
	client := r.client(newCallID())
	entry := c.newRecord(r, client.ID)
	entry.Tool, entry.For = lookup.Tool, c.client.ID

	readOnly := false
	if listed := c.route.catalogs[tools].peek(c.route.exposed(lookup.Tool)); listed != nil {
		readOnly = wire.ObjectOf(listed.annotations).True("readOnlyHint")
		if checker, err := listed.schema(); err == nil {
			client.Params, _ = checker.Headers(r.arguments(), nil, false) // with none sent, none can disagree
		}
	}
	if !readOnly {
		if err := c.p.audit("start", &entry); err != nil {
			return nil, auditError(err)
		}
	}
	began := time.Now()
	response, err := askDirectly(ctx, c.route, &client, r)
	result := wire.ObjectOf(response.Result)
	if err == nil && (result == nil || result.True("isError") || result.String("resultType") == inputRequired) {
		err = errLookupRefused
	}
	entry.finish(began, outcomeOK, "")
	entry.Arguments = r.arguments()
	if err != nil {
		entry.Outcome = outcomeError
	}
	c.lookups = append(c.lookups, entry)
	switch {
	case errors.Is(err, errLookupRefused):
		// What the app said may hold what the caller is not to see.
		return nil, &refusal{rule: ruleLookup, message: fmt.Sprintf(
			"The policy looks up %q before it allows this call, and the app answered that with an error. Check that what the arguments name exists.", lookup.Name)}
	case errors.Is(err, upstream.ErrSessionLost):
		return nil, err
	case err != nil:
		return nil, &refusal{rule: ruleLookup, message: fmt.Sprintf("The policy looks up %q before it allows this call. %s", lookup.Name, failureText(c.route, err))}
	}
	return response.Result, nil
}

var errLookupRefused = errors.New("the app answered a look-up with an error")
