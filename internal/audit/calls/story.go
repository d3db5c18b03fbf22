package calls

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

// maxStory bounds the look-ups and task polls of one story. Its other records are few.
const maxStory = 50

// Record is a line of the log, with the fields that calls and their approvals have.
type Record struct {
	Time  time.Time `json:"time"`
	Event string    `json:"event"`

	audit.CallRecord

	At      time.Time `json:"at"` // when a step was taken, which the log hears of a moment later
	State   string    `json:"state"`
	By      string    `json:"by"`
	ByEmail string    `json:"by_email"`

	Line []byte `json:"-"`
}

// Parse copies the line. A field that another event uses differently stays empty.
func Parse(line []byte) Record {
	r := Record{Line: bytes.Clone(line)}
	_ = json.Unmarshal(line, &r)
	return r
}

// Story returns the records of one call, oldest first: its look-ups, its hold's steps, and its run. It is
// empty if the log has no such call event. Near is the time of one, or zero, and spares a search of all the log.
func Story(ctx context.Context, log Log, id string, near time.Time) (story []Record, err error) {
	q := audit.Query{Whole: true, Hint: audit.Hint{All: []string{`"` + audit.Spelling(id) + `"`}}}
	if !near.IsZero() {
		q.Since, q.Before = near.Add(-longestHold), near.Add(time.Microsecond)
	}
	var found Record
	if _, err := log.Search(ctx, q, func(_ time.Time, line []byte) bool {
		if r := Parse(line); r.Event == "call" && r.CallID == id {
			found = r
		}
		return found.Line == nil
	}); err != nil || found.Line == nil {
		return nil, err
	}

	reach := time.Minute
	if found.ApprovalID != "" {
		reach, q.Hint.Or = longestHold, aboutAHold+audit.Spelling(found.ApprovalID)+`"`
	}
	q.Since, q.Before = found.Time.Add(-reach-found.Duration()), found.Time.Add(reach)
	served := 0
	_, err = log.Search(ctx, q, func(_ time.Time, line []byte) bool {
		switch r := Parse(line); {
		case r.CallID == id, r.Event == "approval" && r.ApprovalID == found.ApprovalID:
			r.Time = cmp.Or(r.At, r.Time)
			story = append(story, r)
		case r.For == id && served < maxStory:
			story, served = append(story, r), served+1
		}
		return true
	})
	slices.Reverse(story)
	slices.SortStableFunc(story, func(a, b Record) int { return a.Time.Compare(b.Time) })
	return story, err
}
