package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

// comparedCounters is how many counters one look reads.
const comparedCounters = 2000

// Usage is how full one stored counter is.
type Usage struct {
	ID, Rule, Key string
	Used, Max     string
	Percent       int       // rounded down, and 100 at most
	Empty         time.Time // when the last charge lapses; zero for never
}

// Fullest returns the fullest of the stored counters that have the text in their rule or key.
func (l *Ledger) Fullest(ctx context.Context, text string, limit int) ([]Usage, error) {
	now := l.now()
	counters, err := l.store.FindCounters(ctx, text, now, comparedCounters)
	if err != nil {
		return nil, err
	}
	all := make([]Usage, len(counters))
	for i, c := range counters {
		t, err := decodeTally(c.Charges)
		if err != nil {
			return nil, err
		}
		t.dropLapsed(now)
		all[i] = Usage{ID: c.ID, Rule: c.Rule, Key: c.Subject, Used: t.total.String(), Max: c.Max, Percent: 100, Empty: c.Expires}
		if most, err := decimal.NewFromString(c.Max); err == nil && t.total.LessThan(most) {
			all[i].Percent = int(t.total.Shift(2).Div(most).IntPart())
		}
	}
	slices.SortFunc(all, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(b.Percent, a.Percent), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Key, b.Key))
	})
	return all[:min(limit, len(all))], nil
}
