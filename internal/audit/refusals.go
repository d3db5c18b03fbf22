package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// These bound what strangers can make Postern keep and write in one minute.
const (
	countedAddresses = 4096
	namedAddresses   = 10
	namedReasons     = 8
	maxReason        = 160 // characters

	other = "other"
)

// refused is the event that sums an address's refusals.
type refused struct {
	Address string         `json:"address"`
	Count   int            `json:"count"`
	Reasons map[string]int `json:"reasons"`
	Since   time.Time      `json:"since"`
}

func (r *refused) add(reason string, count int, since time.Time) {
	if r.Reasons[reason] == 0 && len(r.Reasons) >= namedReasons {
		reason = other
	}
	r.Reasons[reason] += count
	r.Count += count
	if r.Since.IsZero() || since.Before(r.Since) {
		r.Since = since
	}
}

type refusals struct {
	mu        sync.Mutex
	byAddress map[string]*refused
}

func (t *refusals) add(address, reason string, count int, since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byAddress == nil {
		t.byAddress = map[string]*refused{}
	}
	if t.byAddress[address] == nil && len(t.byAddress) >= countedAddresses {
		address = other
	}
	sum := t.byAddress[address]
	if sum == nil {
		sum = &refused{Address: address, Reasons: map[string]int{}}
		t.byAddress[address] = sum
	}
	sum.add(reason, count, since)
}

func (t *refusals) addAll(address string, sum *refused) {
	for reason, count := range sum.Reasons {
		t.add(address, reason, count, sum.Since)
	}
}

// take empties the table. It returns the busiest addresses, then the rest as one.
func (t *refusals) take() []*refused {
	t.mu.Lock()
	all := t.byAddress
	t.byAddress = nil
	t.mu.Unlock()

	var named []*refused
	var rest refusals
	for _, sum := range slices.SortedFunc(maps.Values(all), func(a, b *refused) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Address, b.Address))
	}) {
		if len(named) < namedAddresses && sum.Address != other {
			named = append(named, sum)
		} else {
			rest.addAll(other, sum)
		}
	}
	return slices.AppendSeq(named, maps.Values(rest.byAddress))
}

// Refused counts a refusal of someone who has not signed in. The sums are
// written every minute and at Close.
func (l *Log) Refused(address, reason string) {
	address, _ = cutText(address, maxReason)
	reason, _ = cutText(reason, maxReason)
	// Cloned, since a piece of a long string keeps all of it in memory.
	l.refusals.add(strings.Clone(address), strings.Clone(reason), 1, time.Now().UTC().Truncate(time.Second))
}

// writeRefusals keeps for next time the sums that it cannot write.
func (l *Log) writeRefusals() (failure error) {
	for _, sum := range l.refusals.take() {
		if err := l.Append("refused", sum); err != nil {
			l.refusals.addAll(sum.Address, sum)
			failure = err
		}
	}
	return failure
}
