package policytool

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/policy"
)

// record is what a replay needs of one line of the audit log.
type record struct {
	Event string    `json:"event"`
	Time  time.Time `json:"time"`
	audit.CallRecord
}

// The rules under which the proxy itself refuses.
const (
	ruleHidden      = "hidden"
	rulePolicyError = "policy-error"
	ruleNotAllowed  = "not-allowed"
)

var notByPolicy = []string{"protocol", "unknown", "schema", "lookup", "sign-in-needed", "store-error", "audit-error", "max-pending-holds"}

// began is when the call was decided. Its record is written at its end.
func (r *record) began() time.Time {
	return r.Time.Add(-r.Duration())
}

// verdict is what postern.request said, or "" if the call ended before that.
func (r *record) verdict() Verdict {
	switch {
	case r.Outcome == "held":
		return Held
	case r.Outcome == "duplicate" && r.ApprovalID != "":
		return "" // it collected a kept result
	case r.ApprovalID != "" && (r.Outcome == "denied" || r.Outcome == "duplicate"):
		return "" // it only collected what became of a hold
	case r.Outcome != "denied" && r.Action == "" && r.Tool == "":
		return "" // the app was down
	case r.Outcome != "denied" || r.Admitted:
		return Allowed
	case slices.ContainsFunc(r.Rules, func(rule string) bool { return slices.Contains(notByPolicy, rule) }):
		return ""
	}
	return Refused
}

func (r *record) input(profile string) *policy.RequestInput {
	in := &policy.RequestInput{
		Method: r.Method, Address: r.Address,
		Action:   policy.Action{Name: r.Method, Arguments: r.Arguments, Secrets: r.Secrets},
		Upstream: policy.Upstream{Name: r.Upstream, Profile: profile},
		Caller: policy.Caller{
			ID: r.Caller, Via: r.Via, Scopes: r.Scopes, Groups: r.Groups, Marks: r.Marks,
			Client: policy.Client{ID: r.ClientID, Name: r.ClientName},
		},
	}
	if r.Method == callTool {
		in.Action.Name = r.Tool
		in.Tool = policy.Tool{Name: r.Tool, Annotations: annotationsFor(r.Risk), Status: r.ToolStatus, HTTP: r.HTTP}
		if r.ToolStatus == "" {
			in.Tool.Status = "accepted"
		}
	}
	return in
}

// annotationsFor gives the least that a tool of some risk would declare.
func annotationsFor(risk string) json.RawMessage {
	switch risk {
	case policy.RiskRead:
		return json.RawMessage(`{"readOnlyHint":true}`)
	case policy.RiskWrite:
		return json.RawMessage(`{"destructiveHint":false}`)
	}
	return nil
}

// gaps knows which fields of a rebuilt input cannot be relied on.
type gaps struct {
	record      *record
	arguments   json.RawMessage // the action's
	members     map[string]json.RawMessage
	riskUnknown bool
}

var placeholder = []byte("[postern:redacted]")

// first returns the first of the fields that the record lacks, or "".
func (g *gaps) first(fields []string) string {
	if i := slices.IndexFunc(fields, g.lacks); i >= 0 {
		return fields[i]
	}
	return ""
}

func (g *gaps) lacks(field string) bool {
	switch field {
	case "method", "address", "kind", "item.name", "action.name", "action.secrets", "tool.name", "upstream.name", "upstream.profile",
		"caller.id", "caller.via", "caller.client.id", "caller.client.name", "time.unix", "time.minute_of_day", "time.weekday":
		return false
	case "caller.scopes", "caller.groups", "caller.marks", "tool.status":
		return g.record.Scopes == nil
	case "action.risk":
		return g.riskUnknown
	case "action.arguments", "action.has_placeholder":
		return g.damaged()
	}
	if key, ok := strings.CutPrefix(field, "action.arguments."); ok {
		return g.damaged() && g.lacksArgument(key)
	}
	return !strings.HasPrefix(field, "reply.") || g.record.ReplyTo != "" // any other call's reply is empty
}

func (g *gaps) damaged() bool {
	return g.record.ArgumentsCut || !bytes.HasPrefix(g.record.Arguments, []byte("{")) || bytes.Contains(g.record.Arguments, placeholder)
}

// The log cuts text to one of these lengths, and leaves out whole arguments only when it is nearly full.
var cutLengths = []int{40, 100, 500}

const nearlyFull = 15 << 10

func (g *gaps) lacksArgument(key string) bool {
	if g.members == nil && (json.Unmarshal(g.arguments, &g.members) != nil || g.members == nil) {
		return true
	}
	value, present := g.members[key]
	var text string
	switch {
	case bytes.Contains(value, placeholder):
		return true
	case !g.record.ArgumentsCut:
		return false
	case !present:
		return len(g.record.Arguments) > nearlyFull || len(g.members) == 0
	case value[0] == '"':
		return json.Unmarshal(value, &text) != nil || slices.Contains(cutLengths, utf8.RuneCountInString(text))
	}
	return value[0] == '{' || value[0] == '['
}
