package console

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

// Records is the audit log, as Activity and the chart read it. [audit.Log.Search] describes the contract.
type Records interface {
	Search(ctx context.Context, q audit.Query, each func(at time.Time, line []byte) bool) (next time.Time, err error)
}

// record is what the console shows of a line.
type record struct {
	Time  time.Time `json:"time"`
	Event string    `json:"event"`

	audit.CallRecord

	Line []byte `json:"-"`
}

func parseRecord(line []byte) record {
	r := record{Line: bytes.Clone(line)}
	_ = json.Unmarshal(line, &r) // a field that another event uses differently stays empty
	return r
}

// textField reads a plain field that comes before the arguments, without decoding the line.
// A quote inside a string is escaped, so nobody's text can pass for the key.
func textField(line []byte, key string) []byte {
	_, rest, _ := bytes.Cut(line, []byte(`,"`+key+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return value
}

// Tone is the colour of the outcome.
func (r record) Tone() string {
	switch r.Outcome {
	case "ok":
		return "good"
	case "denied", "error":
		return "bad"
	case "held", "unknown":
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
