package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const (
	outcomeOK        = "ok"
	outcomeError     = "error"
	outcomeDuplicate = "duplicate"
	outcomeDenied    = "denied"
	outcomeHeld      = "held"
	outcomeUnknown   = "unknown"

	maxRecordedRunes = 500
	maxRecordedRules = 64
)

// record is the fields of a start, call or lookup event.
type record struct {
	CallID       string          `json:"call_id"`
	For          string          `json:"for,omitempty"` // the call that a look-up served
	Upstream     string          `json:"upstream"`
	Method       string          `json:"method"`
	Tool         string          `json:"tool"`
	Action       string          `json:"action"`
	Risk         string          `json:"risk,omitempty"`
	Caller       string          `json:"caller"`
	Scopes       []string        `json:"scopes,omitzero"` // this and the next four are for replays
	Groups       []string        `json:"groups,omitempty"`
	Marks        []string        `json:"marks,omitempty"`
	ToolStatus   string          `json:"tool_status,omitempty"` // unless accepted
	ReplyTo      string          `json:"reply_to,omitempty"`    // the source, for an inbox reply
	ClientID     string          `json:"client_id"`
	ClientName   string          `json:"client_name"`
	Via          string          `json:"via"`
	Address      string          `json:"address"`
	Protocol     string          `json:"protocol"`
	DurationMS   json.Number     `json:"duration_ms,omitempty"`
	Outcome      string          `json:"outcome,omitempty"`
	Admitted     bool            `json:"admitted,omitempty"` // it was denied only after it had left
	ApprovalID   string          `json:"approval_id,omitempty"`
	ApprovedBy   string          `json:"approved_by,omitempty"` // of a released call; "timer" if its time released it
	Rules        []string        `json:"rules"`
	Reason       string          `json:"reason,omitempty"`
	Policy       string          `json:"policy"`
	Refs         json.RawMessage `json:"refs"`
	Arguments    json.RawMessage `json:"arguments"` // null where no decision said how to mask them
	ArgumentsCut bool            `json:"arguments_cut,omitempty"`
}

func recordOf(r *request, callID, upstream, revision string) record {
	return record{
		CallID: callID, Upstream: upstream, Method: clip(r.method), Policy: revision,
		Caller: r.caller.ID, ClientID: r.caller.Client.ID, ClientName: r.caller.Client.Name, Via: r.caller.Via,
		Address: r.address, Protocol: clip(cmp.Or(r.recordedRevision, r.revision)), Rules: []string{}, Refs: wire.EmptyObject,
	}
}

func (c *call) newRecord(r *request, callID string) record {
	return recordOf(r, callID, c.route.Name, c.set.Revision())
}

func (r *record) finish(began time.Time, outcome, reason string) {
	r.DurationMS = json.Number(strconv.FormatFloat(float64(time.Since(began).Microseconds())/1000, 'f', -1, 64))
	r.Outcome, r.Reason = outcome, clip(reason)
}

func clip(text string) string {
	if len(text) <= maxRecordedRunes {
		return text
	}
	return fmt.Sprintf("%.*s", maxRecordedRunes, text)
}

func (c *call) noteRules(rules ...string) {
	for _, rule := range rules {
		if len(c.record.Rules) < maxRecordedRules && !slices.Contains(c.record.Rules, rule) {
			c.record.Rules = append(c.record.Rules, rule)
		}
	}
}

// fillRecord writes down what is known of the call so far.
func (c *call) fillRecord() {
	before := c.record
	c.record = c.newRecord(&c.request, c.client.ID)
	c.record.Tool, c.record.Action, c.record.Risk = clip(c.input.Tool.Name), clip(c.input.Action.Name), c.input.Action.Risk
	c.record.ApprovalID = c.approvalID
	if approval := c.released(); approval != nil && approval.ID == c.approvalID {
		c.record.ApprovedBy = cmp.Or(approval.By, "timer")
	}
	if before.Rules != nil {
		c.record.Rules = before.Rules
	}
	if before.Refs != nil {
		c.record.Refs = before.Refs
	}
	if c.record.Arguments, c.record.ArgumentsCut = before.Arguments, before.ArgumentsCut; before.Arguments == nil {
		c.setArguments(&c.record, c.arguments())
	}
}

func (c *call) setArguments(r *record, arguments []byte) {
	r.Arguments = nil
	if c.masker == nil {
		return
	}
	if masked, err := c.masker.Value(arguments); err == nil {
		r.Arguments, r.ArgumentsCut = audit.Shorten(masked)
	}
}

func (c *call) recordStart() error {
	if c.input.Action.Risk == policy.RiskRead && !c.p.auditFailing.Load() {
		return nil
	}
	c.fillRecord()
	if err := c.p.audit("start", &c.record); err != nil {
		return auditError(err)
	}
	return nil
}

func (c *call) recordEnd(outcome, reason string) error {
	err := c.recordLookups()
	c.fillRecord()
	c.record.finish(c.began, outcome, reason)
	c.noteStanding(outcome)
	if err == nil {
		err = c.p.audit("call", &c.record)
	}
	if err != nil {
		c.p.options.Log.Error("a call is missing from the audit log", "call_id", c.client.ID, "outcome", outcome, "error", err)
	}
	return err
}

// noteStanding adds what a replay needs to decide the call again.
func (c *call) noteStanding(outcome string) {
	r, caller := &c.record, &c.input.Caller
	r.Scopes, r.Groups, r.Marks, r.Admitted = caller.Scopes, caller.Groups, caller.Marks, c.left && outcome == outcomeDenied
	r.ReplyTo = c.input.Reply.Source
	if r.Scopes == nil {
		r.Scopes = []string{}
	}
	if c.input.Tool.Status != "accepted" {
		r.ToolStatus = c.input.Tool.Status
	}
}

func (c *call) recordLookups() error {
	lookups := c.lookups
	c.lookups = nil
	for _, entry := range lookups {
		c.setArguments(&entry, entry.Arguments)
		if err := c.p.audit("lookup", &entry); err != nil {
			return auditError(err)
		}
	}
	return nil
}

// recordRejection notes a request that never got as far as policy.
func (p *Proxy) recordRejection(r *request, rule string, rejection *wire.Error) {
	entry := recordOf(r, newCallID(), r.endpoint, p.options.Policy.Current().Revision())
	if r.method == wire.CallTool {
		entry.Tool = clip(r.params.String("name"))
	}
	entry.Rules = []string{rule}
	entry.finish(time.Now(), outcomeDenied, rejection.Message)
	if p.options.Observer != nil {
		p.observeRejection(r, &entry)
	}
	if err := p.audit("call", &entry); err != nil {
		p.options.Log.Error("a refused request is missing from the audit log", "error", err)
	}
}

func (p *Proxy) audit(event string, fields any) error {
	err := p.options.Audit.Append(event, fields)
	if failing := err != nil; failing != p.auditFailing.Load() {
		p.auditFailing.Store(failing)
	}
	return err
}
