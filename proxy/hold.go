package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// Holds keeps the calls that wait for a person, and releases them through [Proxy.Do].
type Holds interface {
	// Keeps reports whether a caller may have a hold to join. It is asked about every call.
	Keeps(caller string) bool
	// Find returns the id of the hold that a repeat joins, or "".
	Find(ctx context.Context, key string) (id string, pending bool, err error)
	// Park files a hold, unless there is one to join under its key. The error
	// may be [ErrTooManyHolds].
	Park(ctx context.Context, hold *Hold) (id string, joined bool, err error)
	// Await returns what has become of a hold, once it has ended, the client
	// has waited long enough, or ctx has ended.
	Await(ctx context.Context, id string) (Outcome, error)
}

// ErrTooManyHolds says that a caller has as many pending holds as it may.
var ErrTooManyHolds = errors.New("too many calls are waiting for approval")

// Hold is a call that has to wait.
type Hold struct {
	Key        string        // the same for a repeat
	Call       Call          // what to do on release; not masked
	Action     policy.Action // with the call's own arguments, masked
	Replaces   string        // a released hold whose approval does not cover the rules
	MaxPending int           // for its caller
	Attended   bool          // a client made the call, and will repeat it for the result
}

// Approval is what a released call may pass, and whose call it is.
type Approval struct {
	ID    string
	By    string        // empty if only its time has released it
	Rules []policy.Hold // as they were shown, masked

	CallID   string
	Address  string
	Revision string
	Meta     json.RawMessage // a 2026 client's capabilities and name
}

// shownRule is a hold as an approver reads it.
type shownRule struct {
	Rule    string `json:"r"`
	Message string `json:"m"`
}

// needsApproval stops a call before it leaves.
type needsApproval struct{ rules []policy.Hold }

func (*needsApproval) Error() string { return "the call needs approval" }

// canWait reports whether the request means the same when it is made later, without its client.
func (c *call) canWait() bool { return wire.TargetKey(c.method) != "" }

func (c *call) released() *Approval {
	if c.own == nil {
		return nil
	}
	return c.own.Approval
}

// holdKey has the scopes, so that a narrower credential of the caller's collects nothing.
func (c *call) holdKey() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q %q ", c.caller.ID, slices.Sorted(slices.Values(c.caller.Scopes)), c.route.Name, c.method, c.input.Tool.Name)
	if c.own != nil && c.released() == nil {
		fmt.Fprintf(sum, "%q %#v ", c.own.Ref, c.input.Reply)
	}
	sum.Write(canonical(c.arguments()))
	return hex.EncodeToString(sum.Sum(nil))
}

// decideOrJoin looks for a hold before it asks policy: the rule that held the
// call may no longer apply, and the repeat must still not run beside it.
func (c *call) decideOrJoin() error {
	holds := c.p.options.Holds
	if !holds.Keeps(c.caller.ID) || !c.canWait() || c.resumed != nil || c.released() != nil {
		return c.decide()
	}
	id, pending, err := holds.Find(c.ctx, c.holdKey())
	switch {
	case err != nil:
		return storeError(err)
	case id == "":
		return c.decide()
	case pending:
		if err := c.decide(); err != nil {
			return err
		}
	default:
		c.learnMasks() // what the call has done may be why policy would refuse it now
	}
	c.approvalID, c.repeats = id, true
	return &needsApproval{}
}

// charge reserves the limits, and stops a call that some rule holds and no approval covers.
func (c *call) charge(limits []policy.Limit) error {
	holds := c.decision.Holds
	// A held call pays when it is released, but the approver must see a limit that it passes.
	if len(holds) > 0 && !c.covered(holds) && !slices.ContainsFunc(limits, func(l policy.Limit) bool { return l.Hold }) {
		return &needsApproval{holds}
	}
	for len(limits) > 0 {
		over, retryAfter, err := c.p.options.Ledger.Reserve(c.ctx, limits)
		if err != nil {
			return storeError(err)
		}
		if over == nil {
			c.charged = limits
			break
		}
		at := slices.Index(limits, *over)
		if !over.Hold || over.Waived || at < 0 || !c.canWait() {
			return overLimit(over, retryAfter)
		}
		holds = append(slices.Clip(holds), policy.Hold{Rule: over.Rule, Message: overLimit(over, 0).message})
		limits = slices.Clone(limits)
		limits[at].Waived = true
	}
	if !c.covered(holds) {
		return &needsApproval{holds}
	}
	for _, hold := range holds {
		c.noteRules(hold.Rule)
		if shown := c.shown(hold); !slices.Contains(c.approved, shown) {
			c.approved = append(c.approved, shown)
		}
	}
	return nil
}

func (c *call) shown(hold policy.Hold) shownRule {
	return shownRule{hold.Rule, c.maskText(hold.Message)}
}

func (c *call) covered(holds []policy.Hold) bool {
	return !slices.ContainsFunc(holds, func(hold policy.Hold) bool {
		shown, approval := c.shown(hold), c.released()
		if approval == nil {
			return !slices.Contains(c.approved, shown)
		}
		return !slices.ContainsFunc(approval.Rules, func(seen policy.Hold) bool {
			waitedOut := 0 < hold.ReleaseAfter && hold.ReleaseAfter <= seen.ReleaseAfter
			return shown == shownRule{seen.Rule, seen.Message} && (approval.By != "" || waitedOut)
		})
	})
}

// cannotWait refuses what a rule holds but nobody could release.
func cannotWait(holds []policy.Hold, why string) *refusal {
	refused := heldBy(holds)
	refused.message += "\n" + why
	return refused
}

func heldBy(holds []policy.Hold) *refusal {
	denials := make([]policy.Denial, len(holds))
	for i, hold := range holds {
		denials[i] = policy.Denial{Rule: hold.Rule, Message: hold.Message}
	}
	return denied(denials)
}

// park files the call, or joins it to a hold that a racing repeat has filed.
func (c *call) park(held *needsApproval) error {
	if c.repeats {
		return nil
	}
	if c.resumed != nil {
		return cannotWait(held.rules, "No approval covers this round of the call, or its requestState has been used before. Make the call again without it.")
	}
	hold, err := c.newHold(held.rules)
	if err != nil {
		return policyError(err)
	}
	id, joined, err := c.p.options.Holds.Park(c.ctx, hold)
	switch {
	case errors.Is(err, ErrTooManyHolds):
		return &refusal{rule: ruleTooManyHolds, message: fmt.Sprintf(
			"This call needs approval, and %d of this caller's calls are waiting already, which is the limit. Try again once some have been decided.", hold.MaxPending)}
	case err != nil:
		return storeError(err)
	}
	c.approvalID, c.repeats = id, joined
	return nil
}

func (c *call) newHold(rules []policy.Hold) (*Hold, error) {
	masker, err := c.table.masks.Compile(c.decision.Masks, nil) // a filter would keep arguments from the approver
	if err != nil {
		return nil, err
	}
	approval := &Approval{CallID: c.client.ID, Address: c.address, Revision: c.revision}
	for _, rule := range rules {
		rule.Message = c.shown(rule).Message
		approval.Rules = append(approval.Rules, rule)
	}
	if meta := c.params.Object("_meta"); c.modern() {
		approval.Meta = wire.Object{}.With(wire.MetaCapabilities, meta.Value(wire.MetaCapabilities)).With(wire.MetaClientInfo, meta.Value(wire.MetaClientInfo)).Bytes()
	}
	hold := &Hold{
		Key: c.holdKey(), Action: c.input.Action, MaxPending: c.set.MaxPendingHolds(c.caller), Attended: c.own == nil,
		Call: Call{Upstream: c.route.Name, Method: c.method, Tool: c.input.Tool.Name, Arguments: c.arguments(), Caller: c.caller, Approval: approval},
	}
	if c.own != nil {
		hold.Call.Reply, hold.Call.Ref = c.own.Reply, c.own.Ref
	}
	if before := c.released(); before != nil {
		hold.Replaces, approval.Revision = before.ID, before.Revision
	}
	hold.Action.Arguments, err = masker.Value(canonical(c.arguments())) // needless escapes would hide the text
	return hold, err
}
