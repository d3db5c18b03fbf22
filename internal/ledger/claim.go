package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"github.com/postern-mcp/postern/policy"
)

const (
	// Windows up to this long are counted in memory.
	longestInMemory = time.Minute
	// Costs often come from a caller's arguments, and adding 1e999999999 to 1
	// would take gigabytes. This bounds both the digits and the exponent.
	maxDigits = 100
)

type counterID [sha256.Size]byte

// claim is all that one call asks of one counter.
type claim struct {
	id        counterID
	limit     *policy.Limit // of those that share the counter, the one with the lowest max
	max, cost decimal.Decimal
}

// claimsOf adds up the limits that share a rule, key and window, and sorts
// them by where they are counted.
func (l *Ledger) claimsOf(limits []policy.Limit) (brief, lasting []claim, err error) {
	claims := make([]claim, 0, len(limits))
	position := make(map[counterID]int, len(limits))
	for i := range limits {
		c, err := newClaim(&limits[i])
		if err != nil {
			return nil, nil, fmt.Errorf("limit %q: %w", limits[i].Rule, err)
		}
		at, seen := position[c.id]
		if !seen {
			position[c.id] = len(claims)
			claims = append(claims, c)
			continue
		}
		shared := &claims[at]
		shared.cost = shared.cost.Add(c.cost)
		if shared.limit.Waived || !c.limit.Waived && c.max.LessThan(shared.max) {
			shared.limit, shared.max = c.limit, c.max
		}
	}
	for _, c := range claims {
		if c.limit.Per > 0 && c.limit.Per <= longestInMemory && !l.Shared() {
			brief = append(brief, c)
		} else {
			lasting = append(lasting, c)
		}
	}
	return brief, lasting, nil
}

func newClaim(limit *policy.Limit) (c claim, err error) {
	if limit.Per < 0 {
		return c, fmt.Errorf("per is %s, but must not be negative", limit.Per)
	}
	if c.max, err = amount("max", limit.Max); err != nil {
		return c, err
	}
	cost := limit.Cost
	if cost == "" {
		cost = "1"
	}
	if c.cost, err = amount("cost", cost); err != nil {
		return c, err
	}
	name := binary.AppendVarint(make([]byte, 0, 128), int64(limit.Per))
	name = binary.AppendVarint(name, int64(len(limit.Rule)))
	c.id, c.limit = sha256.Sum256(append(append(name, limit.Rule...), limit.Key...)), limit
	return c, nil
}

func amount(name string, number json.Number) (decimal.Decimal, error) {
	if len(number) <= maxDigits {
		d, err := decimal.NewFromString(string(number))
		if err == nil && d.Sign() >= 0 && d.Exponent() >= -maxDigits && d.Exponent() <= maxDigits {
			return d, nil
		}
	}
	return decimal.Decimal{}, fmt.Errorf("%s must be a number from 0 up, of at most %d characters and decimal places, with an exponent of at most %[2]d", name, maxDigits)
}

// refusal is a limit without room. The zero value is none.
type refusal struct {
	limit *policy.Limit
	wait  time.Duration
}

// check keeps whichever has longer to wait: r, or c if t has no room for it.
func (r *refusal) check(t *tally, c *claim, now time.Time) {
	fits, wait := t.room(c, now)
	if !fits && !c.limit.Waived && (r.limit == nil || r.wait != 0 && (wait == 0 || wait > r.wait)) {
		*r = refusal{c.limit, wait}
	}
}
