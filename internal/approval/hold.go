// Package approval keeps held calls until a person or their time releases them,
// and then has each run once. All its state is in the store, so commands and
// several servers can work on the same holds.
package approval

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	holdLasts   = 24 * time.Hour
	resultLasts = 30 * time.Minute
	recordLasts = 7 * 24 * time.Hour
	// The webhook's own attempts, which a crash forgets, take less than this.
	announceAgainAfter = 5 * time.Minute
	// An ended hold's arguments are dropped with its result, unless they are this small.
	maxRecordedArguments = 64 << 10
	maxShownMarks        = 20
)

// State is how far a hold has come.
type State string

// A hold goes from Pending through Approved and Running to one of the others, or ends sooner.
const (
	Pending  State = "pending"
	Approved State = "approved" // by a person or by its time; no server has taken it yet
	Running  State = "running"

	Done      State = "done"      // the app answered, perhaps with an error
	Unknown   State = "unknown"   // it may have run
	Rejected  State = "rejected"  // by a person
	Cancelled State = "cancelled" // undone, or withdrawn by its maker
	Expired   State = "expired"
	Refused   State = "refused"  // on release, by policy, the caller's revocation or the off switch
	Failed    State = "failed"   // on release it could not be sent
	Replaced  State = "replaced" // on release other rules held it; see Next
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s != Pending && s != Approved && s != Running }

// Rule is one reason for a hold.
type Rule struct {
	Rule      string   `json:"rule"`
	Message   string   `json:"message"`
	Approvers []string `json:"approvers,omitempty"`
	Quorum    int      `json:"quorum,omitempty"`
}

// HeldCall is a call that waits, or has waited, for approval. Its arguments and messages are masked, but remain other people's text.
type HeldCall struct {
	ID          string             `json:"id"`
	State       State              `json:"state"`
	CallID      string             `json:"call_id"`
	Caller      string             `json:"caller"`
	Email       string             `json:"email,omitempty"`
	Author      string             `json:"author,omitempty"` // who wrote the reply that a source sends
	AuthorEmail string             `json:"author_email,omitempty"`
	ClientName  string             `json:"client_name,omitempty"`
	Address     string             `json:"address,omitempty"`
	Upstream    string             `json:"upstream"`
	Method      string             `json:"method"`
	Tool        string             `json:"tool"`
	Action      string             `json:"action"`
	Risk        string             `json:"risk"`
	Rules       []Rule             `json:"rules"`
	Arguments   json.RawMessage    `json:"arguments,omitempty"` // whole; large ones are dropped 30 minutes after the end
	Marks       []store.CallerMark `json:"marks,omitempty"`     // the caller's when it was held, with what it had read
	Draft       bool               `json:"draft,omitempty"`
	Ref         string             `json:"ref,omitempty"`

	Created        time.Time `json:"created"`
	ReleaseAt      time.Time `json:"release_at,omitzero"` // zero if it waits for a person
	Expires        time.Time `json:"expires"`
	Approvals      []Vote    `json:"approvals,omitempty"`
	Decided        time.Time `json:"decided,omitzero"`
	DecidedBy      string    `json:"decided_by,omitempty"` // empty if its time released it
	DecidedByEmail string    `json:"decided_by_email,omitempty"`
	Ended          time.Time `json:"ended,omitzero"`
	Answer         Answer    `json:"answer,omitempty"`     // for Done
	Reason         string    `json:"reason,omitempty"`     // why it did not succeed
	RefusedBy      []string  `json:"refused_by,omitempty"` // the rules, for Refused
	Next           string    `json:"next,omitempty"`       // the hold that replaced it

	Reply *policy.Reply `json:"-"` // not masked
	// Outcome is set by Get and Follow, for 30 minutes after a hold that ran has ended.
	Outcome *dispatch.Outcome `json:"-"`
}

// Name is the tool, or else the method.
func (h *HeldCall) Name() string {
	if h.Tool != "" {
		return h.Tool
	}
	return h.Method
}

// Maker is the address, or else the id, of the caller.
func (h *HeldCall) Maker() string { return cmp.Or(h.Email, h.Caller) }

// Decider is the address, or else the id, of whoever decided.
func (h *HeldCall) Decider() string { return cmp.Or(h.DecidedByEmail, h.DecidedBy) }

// details is the part of a row that only this package reads.
type details struct {
	HeldCall
	Attended    bool   `json:"attended,omitempty"`
	Unannounced bool   `json:"unannounced,omitempty"` // the webhook has yet to take it
	SealedReply string `json:"sealed_reply,omitempty"`
}

// record is a row, opened.
type record struct {
	details
	row *store.HoldRow
}

func recordOf(row *store.HoldRow) (*record, error) {
	r := &record{row: row}
	if err := json.Unmarshal([]byte(row.Details), &r.details); err != nil {
		return nil, fmt.Errorf("the hold %s is damaged: %w", row.ID, err)
	}
	return r, nil
}

// save writes the record to its row, and returns the note for the audit log.
func (r *record) save() (*store.NoteFields, error) {
	text, err := json.Marshal(r.details)
	r.row.State, r.row.Ended, r.row.Details = string(r.State), r.Ended, string(text)
	note := &store.NoteFields{
		ApprovalID: r.ID, State: string(r.State), By: r.DecidedBy, ByEmail: r.DecidedByEmail, CallID: r.CallID, Caller: r.Caller, Email: r.Email,
		Upstream: r.Upstream, Tool: r.Tool, Rules: r.ruleNames(), Reason: fmt.Sprintf("%.500s", r.Reason),
	}
	if last := len(r.Approvals) - 1; r.State == Pending && last >= 0 {
		note.By, note.ByEmail, note.Reason = r.Approvals[last].By, r.Approvals[last].Email, fmt.Sprintf("It needs %.500s.", r.Needs())
	}
	return note, err
}

func (h *HeldCall) ruleNames() []string {
	names := make([]string, len(h.Rules))
	for i, rule := range h.Rules {
		names[i] = rule.Rule
	}
	return names
}

// deadline is when a pending hold releases itself or expires.
func (r *record) deadline() time.Time {
	if r.ReleaseAt.IsZero() {
		return r.Expires
	}
	return r.ReleaseAt
}

// schedule sets when a pending hold is next due. The pauses between announcements double.
func (r *record) schedule(now time.Time) {
	again := now.Add(max(announceAgainAfter, now.Sub(r.Created)))
	if r.row.Due = r.deadline(); r.Unannounced && again.Before(r.row.Due) {
		r.row.Due = again
	}
}

func (r *record) decided(by Approver, now time.Time) {
	r.Decided, r.DecidedBy, r.DecidedByEmail = now, by.ID, by.Email
}

func (r *record) approve(by Approver, now time.Time) {
	r.decided(by, now)
	r.State, r.row.Due = Approved, now
}

func (r *record) end(state State, reason string, now time.Time) {
	r.State, r.Reason, r.Ended = state, reason, now
	r.row.Due, r.row.SealedCall, r.row.Unreported = now.Add(resultLasts), "", r.Ref != ""
	if !r.Attended || state == Expired {
		r.row.Key = ""
	}
}
