// Package ledger counts what policy limits, and remembers what it marks.
package ledger

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/clock"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	maxBriefCounters   = 200_000
	maxLastingCounters = 1_000_000
	sweepEvery         = time.Minute
)

// Ledger keeps windows of a minute or less in memory, and all else in the store.
// Replicas keep everything in the store.
type Ledger struct {
	store *store.Store
	now   func() time.Time
	brief memory

	batches batches

	capacity int64        // of counters in the store
	stored   atomic.Int64 // as counted by the last sweep, plus those made since
	sweeping sync.Mutex
	swept    time.Time
	clock    clock.Watch

	marking sync.RWMutex // keeps a read that began before a Mark out of the cache
	marks   *lru.Cache[string, cachedMarks]
	settled *lru.Cache[callerMark, time.Time] // marks that every replica knows of, and until when
}

// New returns a ledger over s.
func New(s *store.Store) *Ledger {
	marks, _ := lru.New[string, cachedMarks](cachedCallers) // fails only for a size below one
	settled, _ := lru.New[callerMark, time.Time](cachedCallers)
	return &Ledger{
		store:    s,
		now:      time.Now,
		brief:    memory{capacity: maxBriefCounters, tallies: map[counterID]*tally{}},
		capacity: maxLastingCounters,
		marks:    marks,
		settled:  settled,
	}
}

// Shared reports whether other replicas count against the same limits.
func (l *Ledger) Shared() bool { return l.store.Shared() }

// Reserve charges all the limits or none. Of those without room it returns the
// one with the longest wait; zero means that waiting will not help.
func (l *Ledger) Reserve(ctx context.Context, limits []policy.Limit) (*policy.Limit, time.Duration, error) {
	if len(limits) == 0 {
		return nil, 0, nil
	}
	brief, lasting, err := l.claimsOf(limits)
	if err != nil {
		return nil, 0, err
	}
	var over refusal
	if len(lasting) == 0 {
		err = l.brief.reserve(brief, &over, l.now())
		return over.limit, over.wait, err
	}
	charged := false
	err = l.update(ctx, lasting, func(tallies []tally, now time.Time) (bool, error) {
		for i := range tallies {
			over.check(&tallies[i], &lasting[i], now)
		}
		if err := l.brief.reserve(brief, &over, now); err != nil || over.limit != nil {
			return false, err
		}
		charged = true
		for i := range tallies {
			tallies[i].charge(&lasting[i], now)
		}
		return true, nil
	})
	if err != nil {
		if charged {
			l.brief.refund(brief)
		}
		return nil, 0, err
	}
	return over.limit, over.wait, nil
}

// Refund takes back a reservation whose call never left, even if ctx has ended.
func (l *Ledger) Refund(ctx context.Context, limits []policy.Limit) error {
	brief, lasting, err := l.claimsOf(limits)
	if err != nil {
		return err
	}
	l.brief.refund(brief)
	if len(lasting) == 0 {
		return nil
	}
	return l.update(context.WithoutCancel(ctx), lasting, func(tallies []tally, _ time.Time) (bool, error) {
		for i := range tallies {
			tallies[i].refund(lasting[i].cost)
		}
		return true, nil
	})
}

// transact applies a change to the stored tallies of claims, in one transaction.
func (l *Ledger) transact(ctx context.Context, claims []claim, apply change) error {
	if err := l.sweep(ctx); err != nil {
		return err
	}
	counters := make([]store.Counter, len(claims))
	for i, c := range claims {
		counters[i] = store.Counter{ID: hex.EncodeToString(c.id[:]), Rule: label(c.limit.Rule), Subject: label(c.limit.Key), Max: c.max.String()}
	}
	return l.store.UpdateCounters(ctx, counters, func() (save bool, err error) {
		tallies, now := make([]tally, len(claims)), l.now()
		for i := range counters {
			if tallies[i], err = decodeTally(counters[i].Charges); err != nil {
				return false, err
			}
			tallies[i].setAside(claims[i].limit.Per, now)
		}
		if save, err = apply(tallies, now); err != nil || !save {
			return false, err
		}
		var added int64
		for i := range counters {
			if counters[i].Charges == "" && len(tallies[i].slots) > 0 {
				added++
			}
			counters[i].Charges, counters[i].Expires = tallies[i].encode(), tallies[i].expires()
		}
		if added > 0 && l.stored.Load()+added > l.capacity {
			return false, fmt.Errorf("%d keys are being counted, which is the limit; key limits on fewer things, or give them a window", l.capacity)
		}
		l.stored.Add(added)
		return true, nil
	})
}

// sweep clears lapsed rows now and then. Only writes add rows, so they do it.
func (l *Ledger) sweep(ctx context.Context) error {
	l.sweeping.Lock()
	defer l.sweeping.Unlock()
	now := l.now()
	if now.Sub(l.swept).Abs() < sweepEvery {
		return nil
	}
	// What is deleted by a wrong clock is gone for good, so rows wait for a steady one while there is room.
	passed := now
	if !l.clock.Steady(now) && l.stored.Load() < l.capacity/2 {
		passed = time.Time{}
	}
	left, err := l.store.SweepLedger(ctx, passed)
	if err != nil {
		return err
	}
	l.swept = now
	l.stored.Store(int64(left))
	return nil
}

// label is the start of text, in a form that any database takes.
func label(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), 200)], "\x00", ""), "")
}
