// Package dispatch is the vocabulary that the proxy shares with the rest of
// Postern's server: the requests that Postern makes itself, their outcomes, and
// the services that the proxy relies on. Its users need not import each other.
package dispatch

import (
	"encoding/json"
	"fmt"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/policy"
)

// Request is a call that Postern makes itself, in the revision 2026-07-28.
// A hold stores it as JSON, so the names of its fields are part of the database's format.
type Request struct {
	Upstream  string
	Method    string          // default: tools/call
	Tool      string          // the upstream's own name for it, without prefix
	Arguments json.RawMessage // the tool's arguments, or another method's params
	Caller    policy.Caller
	Reply     *policy.Reply
	// Author wrote the reply that a source sends, and so does not count as its approver.
	Author      string `json:",omitempty"`
	AuthorEmail string `json:",omitempty"`
	// Ref files the call's hold, if it gets one, for its maker to find again.
	Ref string
	// Notify takes the app's notifications, masked, one at a time.
	Notify func(method string, params json.RawMessage) `json:"-"`
	// Approval is set in a call that was held.
	Approval *Approval
}

// Describe adds what the request's maker knows to policy's input and the audit record.
func (r *Request) Describe(input *policy.RequestInput, record *audit.CallRecord) {
	if r.Reply != nil {
		input.Reply, record.ReplyTo = *r.Reply, r.Reply.Source
	}
}

// Purpose tells apart requests that have the same arguments but must not share a hold.
func (r *Request) Purpose() string {
	var reply policy.Reply
	if r.Reply != nil {
		reply = *r.Reply
	}
	return fmt.Sprintf("%q %#v ", r.Ref, reply)
}

// Approval is what a released call may pass, and whose call it is.
type Approval struct {
	ID    string
	By    string        // its approvers, with spaces between; empty if only its time has released it
	Rules []policy.Hold // as they were shown, masked

	CallID   string
	Address  string
	Revision string
	Meta     json.RawMessage // the client's capabilities and name
}

// HeldRequest is a call that has to wait for a person.
type HeldRequest struct {
	Key        string        // the same for a repeat
	Call       Request       // what to do on release; not masked
	Action     policy.Action // with the call's own arguments, masked
	Replaces   string        // a released hold whose approval does not cover the rules
	MaxPending int           // for its caller
	Attended   bool          // a client made the call, and will repeat it for the result
}

// Status says how far a call got.
type Status string

// The statuses of an [Outcome]. After Held, Denied and NotSent the app is untouched.
const (
	Answered Status = "answered" // with a result, which may have isError, or an error
	Held     Status = "held"
	Denied   Status = "denied"
	NotSent  Status = "not_sent" // a look-up, the upstream or a part of Postern failed
	Unknown  Status = "unknown"  // it may have run, and its answer is lost or withheld
)

// Outcome is what became of a [Request]. All of it is masked.
type Outcome struct {
	Status     Status          `json:"status"`
	CallID     string          `json:"call_id,omitempty"`
	ApprovalID string          `json:"approval_id,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      json.RawMessage `json:"error,omitempty"`   // the app's JSON-RPC error object
	Rules      []string        `json:"rules,omitempty"`   // those that refused or held it
	Message    string          `json:"message,omitempty"` // why there is no answer
}
