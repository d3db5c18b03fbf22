package console

import (
	"bytes"
	"cmp"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/audit/calls"
)

// Records is the audit log, as Activity and the chart read it.
type Records = calls.Log

// record is what the console shows of a line.
type record struct {
	calls.Record
	Hold calls.Hold
}

func parseRecord(line []byte) record { return record{Record: calls.Parse(line)} }

// textField reads a plain field that comes before the arguments, without decoding the line.
// A quote inside a string is escaped, so nobody's text can pass for the key.
func textField(line []byte, key string) []byte {
	_, rest, _ := bytes.Cut(line, []byte(`,"`+key+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return value
}

// Label is how a call stands, or the step of a hold, in one word.
func (r record) Label() string {
	switch r.Hold.State {
	case "":
		return cmp.Or(r.Outcome, r.State)
	case "done", "replaced", "unknown", "failed": // its run has a record of its own
		return "approved"
	}
	return r.Hold.State
}

// Tone is the colour of the label.
func (r record) Tone() string { return toneOfOutcome(r.Label()) }

func toneOfOutcome(label string) string {
	switch label {
	case "ok":
		return "good"
	case "denied", "error", "rejected", "cancelled", "expired", "refused", "failed":
		return "bad"
	case "held", "unknown", "pending":
		return "warn"
	}
	return ""
}

// Took is the duration, rounded for a list.
func (r record) Took() string {
	took := r.Duration()
	switch {
	case r.DurationMS == nil:
		return ""
	case took < time.Millisecond:
		return "<1 ms"
	case took < 10*time.Second:
		return number(int(took.Milliseconds())) + " ms"
	}
	return number(int(took.Seconds())) + " s"
}

// Details is the fields of an event that is no call.
func (r record) Details() string {
	return audit.Details(r.Line)
}
