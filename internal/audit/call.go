package audit

import (
	"encoding/json"
	"time"

	"github.com/postern-mcp/postern/policy"
)

// The outcomes that a [CallRecord] can have.
const (
	OutcomeOK        = "ok"
	OutcomeError     = "error"
	OutcomeDuplicate = "duplicate"
	OutcomeDenied    = "denied"
	OutcomeHeld      = "held"
	OutcomeUnknown   = "unknown"
)

// CallRecord is the fields of a start, call or lookup event, for those who write them and those who read them.
type CallRecord struct {
	CallID   string `json:"call_id"`
	For      string `json:"for,omitempty"` // the call that a look-up served, or that made the task asked about
	Upstream string `json:"upstream"`
	Method   string `json:"method"`
	Tool     string `json:"tool"`
	Action   string `json:"action"`
	Risk     string `json:"risk,omitempty"`
	Caller   string `json:"caller"`
	Email    string `json:"email,omitempty"` // of a person, if their provider has verified it

	// A replay needs these to decide the call again. Without Scopes, the others are unknown too.
	Scopes     []string         `json:"scopes,omitzero"`
	Groups     []string         `json:"groups,omitempty"`
	Marks      []string         `json:"marks,omitempty"`
	ToolStatus string           `json:"tool_status,omitempty"` // unless accepted
	HTTP       policy.Operation `json:"http,omitzero"`
	ReplyTo    string           `json:"reply_to,omitempty"` // the source, for an inbox reply

	ClientID     string          `json:"client_id"`
	ClientName   string          `json:"client_name"`
	Via          string          `json:"via"`
	Address      string          `json:"address"`
	Protocol     string          `json:"protocol"`
	DurationMS   *float64        `json:"duration_ms,omitempty"`
	Outcome      string          `json:"outcome,omitempty"`
	Admitted     bool            `json:"admitted,omitempty"` // it was denied only after the app had got it
	ApprovalID   string          `json:"approval_id,omitempty"`
	ApprovedBy   string          `json:"approved_by,omitempty"` // of a released call; "timer" if its time released it
	Rules        []string        `json:"rules"`
	Reason       string          `json:"reason,omitempty"`
	Policy       string          `json:"policy"`
	Refs         json.RawMessage `json:"refs"`
	Arguments    json.RawMessage `json:"arguments"` // null where no decision said how to mask them
	ArgumentsCut bool            `json:"arguments_cut,omitempty"`

	Secrets []policy.Secret `json:"secrets,omitempty"` // the credentials that the arguments carried
	Masked  map[string]int  `json:"masked,omitempty"`  // how many values of each kind were masked in what came back

	// Count is set in a sum, which stands for that many calls since then. None of them reached the app.
	Count int       `json:"count,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// Duration is how long the call took, or zero in a start event.
func (r *CallRecord) Duration() time.Duration {
	if r.DurationMS == nil {
		return 0
	}
	return time.Duration(*r.DurationMS * float64(time.Millisecond))
}
