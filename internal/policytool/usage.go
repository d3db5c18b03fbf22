package policytool

import (
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/postern-mcp/postern/policy"
)

// maxRemembered bounds a replay's memory. A counter weighs about as much as four of its charges.
const (
	maxRemembered = 1_000_000
	counterWeight = 4
)

var errTooManyCharges = fmt.Errorf("the changed limits and marks need over %d entries at once; replay a part of the log with --log", maxRemembered)

// usage stands in for the ledger, on the log's clock and starting empty.
type usage struct {
	counters   map[counterKey]*counter
	marks      map[string]map[string]time.Time // by caller and name, when each ends
	remembered int
	err        error
}

type counterKey struct {
	rule, key string
	per       time.Duration
}

type counter struct {
	total   decimal.Decimal
	charges []charge // those in the window, oldest first
}

type charge struct {
	ends int64 // in Unix nanoseconds
	cost decimal.Decimal
}

var one = decimal.NewFromInt(1)

// reserve charges all the limits, or returns one that has no room.
func (u *usage) reserve(limits []policy.Limit, at time.Time) *policy.Limit {
	if len(limits) == 0 {
		return nil
	}
	if u.remembered > maxRemembered {
		u.sweep(at)
	}
	wanted := make(map[*counter]decimal.Decimal, len(limits))
	for _, limit := range limits {
		c, cost := u.counter(limit, at), one
		if limit.Cost != "1" {
			cost = decimal.RequireFromString(string(limit.Cost))
		}
		if earlier, shared := wanted[c]; shared {
			cost = cost.Add(earlier)
		}
		wanted[c] = cost
	}
	for i, limit := range limits {
		if c := u.counter(limit, at); c.total.Add(wanted[c]).GreaterThan(decimal.RequireFromString(string(limit.Max))) {
			return &limits[i]
		}
	}
	for _, limit := range limits {
		c := u.counter(limit, at)
		cost, due := wanted[c]
		if delete(wanted, c); !due {
			continue
		}
		if c.total = c.total.Add(cost); limit.Per > 0 {
			c.charges = append(c.charges, charge{at.Add(limit.Per).UnixNano(), cost})
			u.remembered++
		}
	}
	return nil
}

func (u *usage) counter(limit policy.Limit, at time.Time) *counter {
	key := counterKey{limit.Rule, limit.Key, limit.Per}
	c := u.counters[key]
	if c == nil {
		if u.counters == nil {
			u.counters = map[counterKey]*counter{}
		}
		c = &counter{}
		u.counters[key] = c
		u.remembered += counterWeight
	}
	u.expire(c, at)
	return c
}

func (u *usage) expire(c *counter, at time.Time) {
	for len(c.charges) > 0 && c.charges[0].ends <= at.UnixNano() {
		c.total, c.charges = c.total.Sub(c.charges[0].cost), c.charges[1:]
		u.remembered--
	}
}

// sweep forgets the counters that have run empty. It must free a tenth, or it would run at every call.
func (u *usage) sweep(at time.Time) {
	for key, c := range u.counters {
		if u.expire(c, at); key.per > 0 && len(c.charges) == 0 {
			delete(u.counters, key)
			u.remembered -= counterWeight
		}
	}
	if u.remembered > maxRemembered*9/10 {
		u.err = errTooManyCharges
	}
}

func (u *usage) mark(caller string, marks []policy.Mark, at time.Time) {
	for _, mark := range marks {
		if u.marks == nil {
			u.marks = map[string]map[string]time.Time{}
		}
		if u.marks[caller] == nil {
			u.marks[caller] = map[string]time.Time{}
		}
		old, known := u.marks[caller][mark.Name]
		if !known {
			u.remembered += counterWeight
		}
		if ends := at.Add(mark.For); ends.After(old) {
			u.marks[caller][mark.Name] = ends
		}
	}
	if u.remembered > maxRemembered {
		u.sweep(at)
	}
}

// marksOf adds the marks that the changed policy would have set to those recorded.
func (u *usage) marksOf(caller string, recorded []string, at time.Time) []string {
	marks := slices.Clone(recorded)
	for name, ends := range u.marks[caller] {
		if ends.After(at) {
			marks = append(marks, name)
		} else {
			delete(u.marks[caller], name)
			u.remembered -= counterWeight
		}
	}
	slices.Sort(marks)
	return slices.Compact(marks)
}
