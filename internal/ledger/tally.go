package ledger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// slotsPerWindow bounds a tally. Charges within one hundredth of the window
// share a slot and lapse with the last of them: a little late, never early.
const slotsPerWindow = 100

// A charge that lapses over a window later than a new one would was made by a clock that has been put back since.
// To count it would keep the window full until the clock had caught up. The margin stays between these, the first for replicas' clocks.
const leastMargin, mostMargin = 10 * time.Minute, 24 * time.Hour

// tally is the charges against one limit, oldest first.
type tally struct {
	slots []slot
	total decimal.Decimal
	// A stored tally keeps the charges that the clock puts outside the window, since the clock may be wrong.
	// The lapsed make way only for as many new slots as it takes a whole window to fill.
	lapsed, future []slot
}

// setAside takes the charges that are not of this window out of the count.
func (t *tally) setAside(per time.Duration, now time.Time) {
	all := t.slots
	t.dropLapsed(now)
	t.lapsed = all[:len(all)-len(t.slots)]
	latest := now.Add(per).Add(min(max(per, leastMargin), mostMargin)).UnixMilli()
	for n := len(t.slots); n > 0 && t.slots[n-1].lapses > latest; n-- {
		t.total, t.future, t.slots = t.total.Sub(t.slots[n-1].cost), all[len(t.lapsed)+n-1:], t.slots[:n-1:n-1]
	}
}

// kept is the charges to store.
func (t *tally) kept() []slot {
	const most = slotsPerWindow + 2
	lapsed := t.lapsed[max(0, len(t.lapsed)-max(0, most-len(t.slots))):]
	return slices.Concat(lapsed, t.slots, t.future[:min(len(t.future), most)])
}

type slot struct {
	lapses int64 // Unix milliseconds; 0 for never
	cost   decimal.Decimal
}

func (t *tally) dropLapsed(now time.Time) {
	for len(t.slots) > 0 && t.slots[0].lapses != 0 && t.slots[0].lapses <= now.UnixMilli() {
		t.total = t.total.Sub(t.slots[0].cost)
		t.slots = t.slots[1:]
	}
}

// room reports whether c fits, and if not, how long it takes until it does.
// The wait is zero if it never will.
func (t *tally) room(c *claim, now time.Time) (fits bool, wait time.Duration) {
	t.dropLapsed(now)
	excess := t.total.Add(c.cost).Sub(c.max)
	if excess.Sign() <= 0 {
		return true, 0
	}
	for _, s := range t.slots {
		if excess = excess.Sub(s.cost); excess.Sign() <= 0 && s.lapses != 0 {
			return false, time.UnixMilli(s.lapses).Sub(now)
		}
	}
	return false, 0
}

func (t *tally) charge(c *claim, now time.Time) {
	if c.cost.IsZero() {
		return
	}
	t.total = t.total.Add(c.cost)
	var lapses int64
	if c.limit.Per > 0 {
		lapses = now.Add(c.limit.Per).UnixMilli()
	}
	width := max(1, c.limit.Per.Milliseconds()/slotsPerWindow)
	// "At least" keeps the slots in order when the clock is set back.
	if n := len(t.slots); n > 0 && t.slots[n-1].lapses/width >= lapses/width {
		last := &t.slots[n-1]
		*last = slot{max(last.lapses, lapses), last.cost.Add(c.cost)}
		return
	}
	t.slots = append(t.slots, slot{lapses, c.cost})
}

// refund takes cost from the newest charges.
func (t *tally) refund(cost decimal.Decimal) {
	for cost.Sign() > 0 && len(t.slots) > 0 {
		last := &t.slots[len(t.slots)-1]
		taken := decimal.Min(cost, last.cost)
		cost, last.cost, t.total = cost.Sub(taken), last.cost.Sub(taken), t.total.Sub(taken)
		if last.cost.IsZero() {
			t.slots = t.slots[:len(t.slots)-1]
		}
	}
}

// expires is when the last charge lapses, or zero for never.
func (t *tally) expires() time.Time {
	for _, slots := range [][]slot{t.future, t.slots, t.lapsed} {
		if n := len(slots); n > 0 && slots[n-1].lapses != 0 {
			return time.UnixMilli(slots[n-1].lapses)
		}
	}
	return time.Time{}
}

// encode gives the stored form: "LAPSES:COST" for each slot, between spaces.
func (t *tally) encode() string {
	kept := t.kept()
	fields := make([]string, len(kept))
	for i, s := range kept {
		fields[i] = strconv.FormatInt(s.lapses, 10) + ":" + s.cost.String()
	}
	return strings.Join(fields, " ")
}

func decodeTally(text string) (tally, error) {
	var t tally
	for field := range strings.FieldsSeq(text) {
		when, amount, _ := strings.Cut(field, ":")
		lapses, err := strconv.ParseInt(when, 10, 64)
		if err != nil {
			return tally{}, fmt.Errorf("a stored counter is damaged: %w", err)
		}
		cost, err := decimal.NewFromString(amount)
		if err != nil {
			return tally{}, fmt.Errorf("a stored counter is damaged: %w", err)
		}
		t.slots = append(t.slots, slot{lapses, cost})
		t.total = t.total.Add(cost)
	}
	return t, nil
}
