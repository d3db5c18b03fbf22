package console

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/audit/calls"
)

const (
	trafficKept = 25 * time.Hour
	// A record is in the log within this time of its stamp, on any replica.
	recordsSettle = 10 * time.Second
)

// counts is the requests of some time. Calls includes Refused, Held and Failed.
type counts struct {
	Calls, Refused, Held, Failed int
	TurnedAway                   int // before sign-in
}

func (c *counts) add(more counts) {
	*c = counts{c.Calls + more.Calls, c.Refused + more.Refused, c.Held + more.Held, c.Failed + more.Failed, c.TurnedAway + more.TurnedAway}
}

// minutes is counts by Unix minute.
type minutes map[int64]counts

// count adds one search's worth of records, and returns where that stopped.
func (m minutes) count(ctx context.Context, records Records, q audit.Query) (next time.Time, err error) {
	found := minutes{}
	next, err = records.Search(ctx, q, func(at time.Time, line []byte) bool {
		sum := found[at.Unix()/60]
		sum.add(countsOf(line))
		found[at.Unix()/60] = sum
		return true
	})
	if err != nil {
		return next, err
	}
	for minute, more := range found {
		more.add(m[minute])
		m[minute] = more
	}
	return next, nil
}

func countsOf(line []byte) counts {
	switch string(textField(line, "event")) {
	case "call":
		n := max(1, countIn(line))
		switch outcome := string(textField(line, "outcome")); {
		case calls.IsFailure(outcome):
			return counts{Calls: n, Failed: n}
		case outcome == "denied":
			return counts{Calls: n, Refused: n}
		case outcome == "held":
			return counts{Calls: n, Held: n}
		}
		return counts{Calls: n}
	case "refused":
		return counts{TurnedAway: countIn(line)}
	}
	return counts{}
}

// countIn is how many requests a sum stands for, and 0 for any other line.
func countIn(line []byte) int {
	var sum struct{ Count int }
	if bytes.Contains(line, []byte(`"count":`)) {
		_ = json.Unmarshal(line, &sum) // a damaged line counts for nothing
	}
	return sum.Count
}

// traffic counts each record once. A look reads only what is new, and a bounded
// piece of what is older, so the chart of a long log fills in over a few looks.
type traffic struct {
	mu      sync.Mutex
	minutes minutes
	through time.Time
	unread  []audit.Query // oldest first
}

// look returns the last day's counts, and whether they are whole.
func (t *traffic) look(ctx context.Context, records Records, now time.Time) (_ minutes, whole bool, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	oldest, settled := now.Add(-trafficKept), now.Add(-recordsSettle)
	if t.through.Before(oldest) {
		t.minutes, t.through, t.unread = minutes{}, oldest, nil
	}
	if settled.After(t.through) {
		t.unread, t.through = append(t.unread, audit.Query{Since: t.through, Before: settled}), settled
	}
	maps.DeleteFunc(t.minutes, func(minute int64, _ counts) bool { return minute < oldest.Unix()/60 })
	t.unread = slices.DeleteFunc(t.unread, func(q audit.Query) bool { return q.Before.Before(oldest) })

	for searches := 0; searches < 2 && len(t.unread) > 0; searches++ {
		last := &t.unread[len(t.unread)-1]
		next, err := t.minutes.count(ctx, records, *last)
		if err != nil {
			return nil, false, err
		}
		if last.Before = next; next.IsZero() {
			t.unread = t.unread[:len(t.unread)-1]
		}
	}
	all := maps.Clone(t.minutes)
	next, err := all.count(ctx, records, audit.Query{Since: t.through})
	return all, len(t.unread) == 0 && next.IsZero(), err
}
