package proxy

import "github.com/postern-mcp/postern/policy"

// trialRecord is the fields of a trial event.
type trialRecord struct {
	CallID      string   `json:"call_id"`
	Upstream    string   `json:"upstream"`
	Method      string   `json:"method"`
	Tool        string   `json:"tool"`
	Caller      string   `json:"caller"`
	Live        string   `json:"live"`
	Trial       string   `json:"trial"`
	Added       []string `json:"added,omitempty"`
	Removed     []string `json:"removed,omitempty"`
	Error       string   `json:"error,omitempty"`
	Policy      string   `json:"policy"`
	TrialPolicy string   `json:"trial_policy"`
}

// recordTrial audits where the policy on trial disagrees. Nothing here changes the call.
func (c *call) recordTrial(live *policy.Decision) {
	d := c.set.Trial(c.ctx, &c.input, live)
	if d == nil {
		return
	}
	entry := trialRecord{
		CallID: c.client.ID, Upstream: c.route.Name, Method: clip(c.method), Tool: clip(c.input.Tool.Name), Caller: c.caller.ID,
		Live: d.Live, Trial: d.Trial, Added: d.Added, Removed: d.Removed, Policy: c.set.Revision(), TrialPolicy: d.Revision,
	}
	if d.Err != nil {
		entry.Error = clip(c.maskText(d.Err.Error()))
	}
	if err := c.p.options.Audit.Append("trial", &entry); err != nil {
		c.p.options.Log.Error("a trial's result is missing from the audit log", "call_id", c.client.ID, "error", err)
	}
}
