package policy

import (
	"encoding/json"
	"slices"
	"time"
)

// Decision is what one stage's rules say. Decisions are shared between calls,
// so their users never change them.
type Decision struct {
	// The request may go ahead exactly when Denials, Holds and Lookups are all
	// empty. A request that no rule allows has a denial too.
	Denials []Denial
	Holds   []Hold // they count only if nothing denies
	Records []Record
	Limits  []Limit
	Lookups []Lookup // those that Facts do not answer yet; while there are any, nothing else is set
	Masks   []Mask
	Filters []Filter
	Marks   []Mark
}

// Denial refuses a request, with a message for the caller.
type Denial struct {
	Rule    string
	Message string
}

// Hold parks a call until a person approves it.
type Hold struct {
	Rule         string
	Message      string
	ReleaseAfter time.Duration // zero waits for a person
	Draft        bool          // notify nobody
	Approvers    []string      `json:",omitempty"` // who may approve, sorted; empty for anyone with the role
	Quorum       int           `json:",omitempty"` // how many of them must; zero is one
}

// Record names a rule in the call's audit record, and stops nothing.
type Record struct {
	Rule    string
	Message string
}

// Limit counts Cost against Max, under Rule and Key.
type Limit struct {
	Rule    string
	Key     string
	Max     json.Number
	Cost    json.Number
	Per     time.Duration // the sliding window; zero counts for good
	Message string        // optional, for the caller who is over the limit
	Hold    bool          // over the limit, ask a person in place of refusing
	Waived  bool          // a person has let the call pass: it is counted, even past Max
}

// Lookup asks for a tool's result, to decide again with it in input.facts.
type Lookup struct {
	Name      string
	Tool      string
	Arguments json.RawMessage
}

// Mask says which values to replace. Exactly one of Path, Pattern, Key and Named is set.
type Mask struct {
	Path    []string // matches at any depth; "*" is one key or index
	Pattern string   // RE2; with a group named "secret", only that group is replaced
	Key     string   // RE2 over key names; the strings under such a key are replaced
	Named   string   // in JSON, the names under which values are judged; see rego/lib/secret_names.rego

	Kind     string // what the audit log counts a masked value as
	Check    string // one of MaskChecks, which a pattern's match must also pass
	Personal bool   // it hides personal data, which approvers see
}

// MaskChecks are the tests that a [Mask] can add to its pattern.
var MaskChecks = []string{"iban", "literal", "luhn", "phone", "private-key", "random"}

// Equal reports whether two masks are the same.
func (m Mask) Equal(other Mask) bool {
	return m.Pattern == other.Pattern && m.Key == other.Key && m.Named == other.Named && slices.Equal(m.Path, other.Path) &&
		m.Kind == other.Kind && m.Check == other.Check && m.Personal == other.Personal
}

// Filter keeps those elements of the array at Path whose Field is one of Keep.
type Filter struct {
	Path     []string
	Field    string
	Keep     []json.RawMessage
	Required bool // refuse a result that lacks the path
}

// Mark labels the caller for a time.
type Mark struct {
	Name string
	For  time.Duration
}
