package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const (
	maxRecordedRunes = 500
	maxRecordedRules = 64
)

// trail writes one call's events to the audit log.
type trail struct {
	c        *call
	began    time.Time
	record   audit.CallRecord
	listed   bool               // record.Tool is a name of the app's, not just the client's text
	maskedBy *mask.Masker       // what record.Arguments has been through
	lookups  []audit.CallRecord // written once their arguments can be masked
	differed *trialRecord       // written with them
	acts     bool               // the call is sent or filed, or the log has its beginning, so its record is never summed
}

func newTrail(c *call) trail {
	t := trail{c: c, began: time.Now(), record: recordOf(&c.request, c.client.ID, c.route.Name, c.set)}
	if approval := c.approval(); approval != nil {
		t.record.ApprovalID = approval.ID
	}
	return t
}

func recordOf(r *request, callID, upstream string, set *policy.Set) audit.CallRecord {
	return audit.CallRecord{
		CallID: callID, Upstream: upstream, Method: clip(r.method), Policy: set.Revision(),
		Caller: r.caller.ID, Email: r.caller.Email, ClientID: r.caller.Client.ID, ClientName: r.caller.Client.Name, Via: r.caller.Via,
		Address: r.address, Protocol: clip(cmp.Or(r.recordedRevision, r.revision)), Rules: []string{}, Refs: wire.EmptyObject,
	}
}

func finishRecord(r *audit.CallRecord, began time.Time, outcome, reason string) {
	r.DurationMS = new(float64(time.Since(began).Microseconds()) / 1000)
	r.Outcome, r.Reason = outcome, clip(reason)
}

func clip(text string) string {
	if len(text) <= maxRecordedRunes {
		return text
	}
	return fmt.Sprintf("%.*s", maxRecordedRunes, text)
}

// recordable returns a JSON value masked and shortened, or nil where nothing says how to mask it.
func recordable(masker *mask.Masker, value []byte) (short []byte, cut bool) {
	if masker != nil {
		if masked, err := masker.Value(value); err == nil {
			return audit.Shorten(masked)
		}
	}
	return nil, false
}

func (t *trail) noteRules(rules ...string) {
	for _, rule := range rules {
		if len(t.record.Rules) < maxRecordedRules && !slices.Contains(t.record.Rules, rule) {
			t.record.Rules = append(t.record.Rules, rule)
		}
	}
}

// fill writes down what is known of the call so far.
func (t *trail) fill(d *decision) {
	r, c := &t.record, t.c
	r.CallID, r.Policy, r.Method = c.client.ID, c.set.Revision(), clip(c.method)
	r.Tool, r.Action, r.Risk, r.ApprovedBy = clip(d.Input.Tool.Name), clip(d.Input.Action.Name), d.Input.Action.Risk, ""
	r.HTTP = policy.Operation{Method: clip(d.Input.Tool.HTTP.Method), Path: clip(d.Input.Tool.HTTP.Path)}
	if approval := c.approval(); approval != nil && approval.ID == r.ApprovalID {
		r.ApprovedBy = cmp.Or(approval.By, "timer")
	}
	if t.maskedBy != d.masker {
		r.Arguments, r.ArgumentsCut = recordable(d.masker, c.arguments())
		t.maskedBy = d.masker
	}
}

// checkRoom comes before the call has any effect.
func (t *trail) checkRoom() error {
	if err := t.c.p.services.Audit.Room(); err != nil {
		return auditError(err)
	}
	return nil
}

// start records a call that is not a read before it leaves: what cannot be recorded does not run.
func (t *trail) start(d *decision) error {
	if err := t.checkRoom(); err != nil {
		return err
	}
	if err := t.writePrelude(d); err != nil || d.Input.Action.Risk == policy.RiskRead && !t.c.p.auditFailing.Load() {
		return err
	}
	t.fill(d)
	return t.write("start", &t.record)
}

// write adds an event that the call's own record has to follow.
func (t *trail) write(event string, record *audit.CallRecord) error {
	if err := t.c.p.audit(event, record); err != nil {
		return auditError(err)
	}
	t.acts = true
	return nil
}

func (t *trail) end(d *decision, out *outcome) error {
	if out.recorded == "" {
		return nil
	}
	t.fill(d)
	r, caller := &t.record, &d.Input.Caller
	finishRecord(r, t.began, out.recorded, out.reason())
	if out.refusal != nil {
		r.Rules, r.Admitted = nil, out.sent
		t.noteRules(out.refusal.rules()...)
	}
	if d.effects != nil {
		for _, noted := range d.effects.Records {
			t.noteRules(noted.Rule)
		}
	}
	if r.Scopes, r.Groups, r.Marks = caller.Scopes, caller.Groups, caller.Marks; r.Scopes == nil {
		r.Scopes = []string{}
	}
	if t.listed = d.Input.Tool.Status != ""; d.Input.Tool.Status != pins.Accepted {
		r.ToolStatus = d.Input.Tool.Status
	}
	if !t.acts && t.c.own == nil && t.summed() {
		return nil
	}
	err := t.writePrelude(d)
	if err == nil {
		err = t.c.p.audit("call", r)
	}
	if err != nil {
		t.c.p.services.Log.Error("a call is missing from the audit log", "call_id", r.CallID, "outcome", r.Outcome, "error", err)
	}
	return err
}

// summed reports whether the log has only counted the call, because its caller has made too many that came to nothing.
func (t *trail) summed() bool {
	record, prelude := t.record, 0
	for i := range t.lookups {
		prelude += t.lookups[i].Size()
	}
	if t.differed != nil {
		prelude += record.Size()
	}
	if !t.listed { // names that a client makes up would crowd out the real ones
		prelude += len(record.Tool) + len(record.Action)
		record.Tool, record.Action = "", ""
	}
	return t.c.p.services.Audit.Sum(&record, prelude)
}

// writePrelude writes the events of the call's admission.
func (t *trail) writePrelude(d *decision) error {
	lookups, differed := t.lookups, t.differed
	if t.lookups, t.differed = nil, nil; differed != nil {
		if err := t.c.p.services.Audit.Append("trial", differed); err != nil {
			t.c.p.services.Log.Error("a trial's result is missing from the audit log", "call_id", differed.CallID, "error", err)
		}
	}
	for _, record := range lookups {
		record.Arguments, record.ArgumentsCut = recordable(d.masker, record.Arguments)
		if err := t.write("lookup", &record); err != nil {
			return err
		}
	}
	return nil
}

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

// trial records where the policy on trial disagrees with the live one, whose answer is nil if it failed. It changes nothing.
func (t *trail) trial(d *decision, live *policy.Decision) {
	c := t.c
	differs := c.set.Trial(c.ctx, &d.Input, live)
	if differs == nil {
		return
	}
	record := trialRecord{
		CallID: c.client.ID, Upstream: c.route.Name, Method: clip(c.method), Tool: clip(d.Input.Tool.Name), Caller: c.caller.ID,
		Live: differs.Live, Trial: differs.Trial, Added: differs.Added, Removed: differs.Removed, Policy: c.set.Revision(), TrialPolicy: differs.Revision,
	}
	if differs.Err != nil {
		record.Error = clip(c.maskText(d, differs.Err.Error()))
	}
	t.differed = &record
}

// recordRejection notes a request that never got as far as an upstream's policy.
func (p *Proxy) recordRejection(r *request, rule string, rejection *wire.Error) {
	record := recordOf(r, newCallID(), r.endpoint, p.services.Policy.Current())
	if r.method == wire.CallTool {
		record.Tool = clip(r.params.String("name"))
	}
	record.Rules = []string{rule}
	finishRecord(&record, time.Now(), audit.OutcomeDenied, rejection.Message)
	if observer := p.services.Observer; observer != nil {
		_, end := observer(r.params.Value("_meta"), r.header)
		summary := summaryOf(r, &record)
		summary.ErrorCode = strconv.Itoa(rejection.Code)
		end(summary)
	}
	unnamed := record
	if unnamed.Tool = ""; p.services.Audit.Sum(&unnamed, len(record.Tool)) {
		return
	}
	if err := p.audit("call", &record); err != nil {
		p.services.Log.Error("a refused request is missing from the audit log", "error", err)
	}
}

func (p *Proxy) audit(event string, fields any) error {
	err := p.services.Audit.Append(event, fields)
	if failing := err != nil; failing != p.auditFailing.Load() {
		p.auditFailing.Store(failing)
	}
	return err
}
