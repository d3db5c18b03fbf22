package proxy

import (
	"context"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// reservation charges a call against its limits, and finds the holds that no approval covers.
type reservation struct {
	*call
	decision *decision
	charged  []policy.Limit
}

// shownRule is a hold as an approver reads it.
type shownRule struct {
	Rule    string `json:"r"`
	Message string `json:"m"`
	Terms   string `json:"t,omitempty"`
}

// canWait reports whether the request means the same when it is made later, without its client.
func (r *request) canWait() bool { return wire.TargetKey(r.method) != "" }

// take returns the holds that the call has to wait for, if any. Otherwise the limits are charged and the marks are set.
func (r *reservation) take() (holds []policy.Hold, err error) {
	d := r.decision
	limits := d.effects.Limits
	if d.resumed != nil && len(limits)+len(d.resumed.Approved) > 0 {
		// The first round paid and was approved for this one, but not for a replay of it.
		ticket := d.resumed.ticket()
		spent, _, err := r.p.services.Ledger.Reserve(r.ctx, ticket)
		if err != nil {
			return nil, storeError(err)
		}
		if spent == nil {
			r.charged, d.approved, limits = ticket, d.resumed.Approved, nil
		}
	}
	if holds, err = r.charge(limits); err != nil || !r.covered(holds) {
		return holds, err
	}
	for _, hold := range holds {
		r.trail.noteRules(hold.Rule)
		if shown := r.shown(hold); !slices.Contains(d.approved, shown) {
			d.approved = append(d.approved, shown)
		}
	}
	for _, limit := range limits {
		r.trail.noteRules(limit.Rule)
	}
	return nil, setMarks(r.call, &d.terms, d.masker, d.marks)
}

// charge returns policy's holds, and one more for each limit that asks a person when it is passed.
func (r *reservation) charge(limits []policy.Limit) ([]policy.Hold, error) {
	holds := r.decision.effects.Holds
	// A held call pays when it is released, but the approver must see a limit that it passes.
	if len(limits) == 0 || !r.covered(holds) && !slices.ContainsFunc(limits, func(l policy.Limit) bool { return l.Hold }) {
		return holds, nil
	}
	for {
		over, retryAfter, err := r.p.services.Ledger.Reserve(r.ctx, limits)
		if err != nil {
			return nil, storeError(err)
		}
		if over == nil {
			r.charged = limits
			return holds, nil
		}
		at := slices.Index(limits, *over)
		if !over.Hold || over.Waived || at < 0 || !r.canWait() {
			return nil, overLimit(over, retryAfter)
		}
		holds = append(slices.Clip(holds), policy.Hold{Rule: over.Rule, Message: overLimit(over, 0).message})
		limits = slices.Clone(limits)
		limits[at].Waived = true
	}
}

func (r *reservation) shown(hold policy.Hold) shownRule {
	return shownRule{hold.Rule, r.maskText(r.decision, hold.Message), hold.Terms()}
}

// covered reports whether a person, or the time that a rule allows, has released the call from each of the holds.
func (r *reservation) covered(holds []policy.Hold) bool {
	return !slices.ContainsFunc(holds, func(hold policy.Hold) bool {
		shown, approval := r.shown(hold), r.approval()
		if approval == nil {
			return !slices.Contains(r.decision.approved, shown)
		}
		return !slices.ContainsFunc(approval.Rules, func(seen policy.Hold) bool {
			waitedOut := 0 < hold.ReleaseAfter && hold.ReleaseAfter <= seen.ReleaseAfter
			return shown == shownRule{seen.Rule, seen.Message, seen.Terms()} && (approval.By != "" || waitedOut)
		})
	})
}

// refundAllButRates is for a call that was tried. It has made work and records even so, and a loop of such calls must meet its limit.
func (r *reservation) refundAllButRates() {
	r.charged = slices.DeleteFunc(slices.Clone(r.charged), func(l policy.Limit) bool { return 0 < l.Per && l.Per <= time.Minute })
	r.refund()
}

func (r *reservation) refund() {
	if len(r.charged) == 0 {
		return
	}
	if err := r.p.services.Ledger.Refund(context.WithoutCancel(r.ctx), r.charged); err != nil {
		r.p.services.Log.Error("a call that never left stays counted against its limits", "call_id", r.client.ID, "error", err)
	}
}
