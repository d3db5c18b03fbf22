package audit

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/policy"
)

// These bound what one caller can make Postern write with calls that never reach an app.
const (
	allowanceBytes  = 256 << 10
	allowanceRefill = rate.Limit(4 << 10 / 60.0) // bytes a second
	bareRecordBytes = 600                        // about that of a record with no arguments or reason
	kindsPerCaller  = 16
	countedCallers  = 10_000
)

// repeatKind is what the calls of one sum have in common.
type repeatKind struct{ upstream, method, tool, outcome, rules string }

// repeater is one caller's allowance, and the sums that wait to be written.
type repeater struct {
	allowance *rate.Limiter
	sums      map[repeatKind]*CallRecord
}

type repeats struct {
	mu       sync.Mutex
	byCaller map[string]*repeater
}

// Sum takes the record of a call that never reached its app, of which extraBytes more would be written beside it.
// Once the caller has used up its allowance, it counts the call and returns true: the record is then not to be written.
// The sums are written every minute and at Close.
func (l *Log) Sum(r *CallRecord, extraBytes int) bool {
	l.repeats.mu.Lock()
	defer l.repeats.mu.Unlock()
	of, now := l.repeats.of(r.Caller), time.Now()
	if !l.short.Load() && of.allowance.AllowN(now, min(allowanceBytes, r.Size()+extraBytes)) {
		return false
	}
	of.add(r, 1, now.UTC().Truncate(time.Second))
	return true
}

// Size is about how many bytes the record takes in the log.
func (r *CallRecord) Size() int {
	return bareRecordBytes + len(r.Tool) + len(r.Reason) + len(r.Arguments)
}

func (t *repeats) of(caller string) *repeater {
	if t.byCaller == nil {
		t.byCaller = map[string]*repeater{}
	}
	if t.byCaller[caller] == nil && len(t.byCaller) >= countedCallers {
		caller = other
	}
	if t.byCaller[caller] == nil {
		t.byCaller[caller] = &repeater{allowance: rate.NewLimiter(allowanceRefill, allowanceBytes), sums: map[repeatKind]*CallRecord{}}
	}
	return t.byCaller[caller]
}

// add keeps the first call of each kind as its example, without what it carried.
func (c *repeater) add(r *CallRecord, count int, since time.Time) {
	kind := repeatKind{r.Upstream, r.Method, r.Tool, r.Outcome, strings.Join(r.Rules, " ")}
	mixed := c.sums[kind] == nil && len(c.sums) >= kindsPerCaller
	if mixed {
		kind = repeatKind{outcome: r.Outcome}
	}
	if c.sums[kind] == nil {
		sum := *r
		sum.Arguments, sum.ArgumentsCut, sum.Secrets, sum.DurationMS, sum.Count, sum.Since = nil, false, nil, nil, 0, since
		if mixed {
			sum.Upstream, sum.Method, sum.Tool, sum.Action, sum.Risk, sum.Reason, sum.ApprovalID, sum.Rules = "", "", "", "", "", "", "", []string{other}
			sum.HTTP, sum.ToolStatus = policy.Operation{}, ""
		}
		c.sums[kind] = &sum
	}
	c.sums[kind].Count += count
}

// take empties the sums, and forgets the callers that have been quiet.
func (t *repeats) take() (sums []*CallRecord) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for caller, of := range t.byCaller {
		sums = slices.AppendSeq(sums, maps.Values(of.sums))
		if clear(of.sums); of.allowance.Tokens() >= allowanceBytes {
			delete(t.byCaller, caller)
		}
	}
	slices.SortFunc(sums, func(a, b *CallRecord) int { return a.Since.Compare(b.Since) })
	return sums
}

// writeRepeats keeps for next time the sums that it cannot write.
func (l *Log) writeRepeats() (failure error) {
	for _, sum := range l.repeats.take() {
		if err := l.Append("call", sum); err != nil {
			l.repeats.mu.Lock()
			l.repeats.of(sum.Caller).add(sum, sum.Count, sum.Since)
			l.repeats.mu.Unlock()
			failure = err
		}
	}
	return failure
}
