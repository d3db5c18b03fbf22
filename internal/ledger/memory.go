package ledger

import (
	"fmt"
	"maps"
	"sync"
	"time"
)

// memory holds the counters of short windows. It is no LRU, because evicting
// a live counter would hand out its limit again.
type memory struct {
	capacity int

	mu      sync.Mutex
	tallies map[counterID]*tally
	swept   time.Time
	began   time.Time
}

// reserve charges all the claims, unless one has no room or over already holds a refusal.
func (m *memory) reserve(claims []claim, over *refusal, now time.Time) error {
	if len(claims) == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.began.IsZero() {
		m.began = now
	}
	now = m.began.Add(now.Sub(m.began)) // by the monotonic clock, which never jumps
	m.sweep(now)
	missing := 0
	for i := range claims {
		t := m.tallies[claims[i].id]
		if t == nil {
			t = &tally{}
			missing++
		}
		over.check(t, &claims[i], now)
	}
	if over.limit != nil {
		return nil
	}
	if len(m.tallies)+missing > m.capacity {
		return fmt.Errorf("%d keys are being counted over short windows, which is the limit; key limits on fewer things", m.capacity)
	}
	for i := range claims {
		id := claims[i].id
		if m.tallies[id] == nil {
			m.tallies[id] = &tally{}
		}
		m.tallies[id].charge(&claims[i], now)
	}
	return nil
}

func (m *memory) refund(claims []claim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range claims {
		if t := m.tallies[c.id]; t != nil {
			if t.refund(c.cost); len(t.slots) == 0 {
				delete(m.tallies, c.id)
			}
		}
	}
}

func (m *memory) sweep(now time.Time) {
	if now.Sub(m.swept) < 5*time.Second {
		return
	}
	m.swept = now
	maps.DeleteFunc(m.tallies, func(_ counterID, t *tally) bool { return !t.expires().After(now) })
}
