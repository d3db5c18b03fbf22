// Package calls answers questions about the calls in an audit log: which, how many, and how each ended.
package calls

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

// Log is the files of one server, or the copies of all replicas. [audit.Files.Search] describes the contract.
type Log interface {
	Search(ctx context.Context, q audit.Query, each func(at time.Time, line []byte) bool) (next time.Time, err error)
}

// Call is one call event. Line is good only until the search goes on.
type Call struct {
	Time time.Time
	Line []byte
	Hold Hold // zero unless it was held
}

// Totals counts calls. A sum of refusals counts as all that it stands for.
type Totals struct {
	Calls     int
	Records   int
	ByOutcome map[string]int // a held call that was then turned down counts as denied
	Damaged   int            // lines that may have fitted, and cannot be read
}

// OutcomeTotal is one of [Totals.ByOutcome].
type OutcomeTotal struct {
	Outcome string
	Calls   int
}

// Outcomes lists those that any call had, always in one order.
func (t Totals) Outcomes() (list []OutcomeTotal) {
	for _, outcome := range Outcomes {
		if n := t.ByOutcome[outcome]; n > 0 {
			list = append(list, OutcomeTotal{outcome, n})
		}
	}
	return list
}

// Sentence is such as "3 calls on 30 Jan 2026 (UTC): 2 ok, 1 denied."
func (t Totals) Sentence(span string) string {
	text := fmt.Sprint(t.Calls, " calls ", span)
	if t.Calls == 1 {
		text = "1 call " + span
	}
	text, separator := strings.TrimSpace(text), ": "
	for _, total := range t.Outcomes() {
		text, separator = fmt.Sprint(text, separator, total.Calls, " ", total.Outcome), ", "
	}
	return text + "."
}

// Find passes on the calls that fit, newest first, and counts them.
// It reads all of the span, unless each returns false.
func Find(ctx context.Context, log Log, f Filter, each func(Call) bool) (totals Totals, err error) {
	totals.ByOutcome = map[string]int{}
	selector, holds := f.selector(), holds{byID: map[string]ending{}}
	knowsEndings := f.Before.IsZero()
	var reader lineReader
	var failure error
	_, err = log.Search(ctx, f.query(), func(at time.Time, text []byte) bool {
		l := reader.read(text)
		if l == nil {
			totals.Damaged++
			return true
		}
		if holds.note(at, l); string(l.event) != "call" || !selector.fits(l) {
			return true
		}
		if string(l.outcome) == audit.OutcomeHeld && !knowsEndings {
			if failure, knowsEndings = holds.readPast(ctx, log, f.Before), true; failure != nil {
				return false
			}
		}
		hold, recorded := holds.of(l), string(l.outcome)
		counted := recorded
		if hold.TurnedDown {
			counted = audit.OutcomeDenied
		}
		if !selector.fitsOutcome(recorded, counted) {
			return true
		}
		totals.Records++
		totals.Calls += l.count
		totals.ByOutcome[counted] += l.count
		return each(Call{at, text, hold})
	})
	return totals, cmp.Or(failure, err)
}
