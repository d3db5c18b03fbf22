package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	maxMarksPerCaller = 1000
	maxMarkNameBytes  = 1024
	cachedCallers     = 16_384
	// This process's marks show at once; another's within this time.
	marksFreshFor = time.Second
	// Among replicas a new mark waits this long, until no cache can be without
	// it. So it holds on the next call anywhere, yet calls need not ask the store.
	sharedMarksFreshFor = 100 * time.Millisecond
	clocksDifferBy      = 5 * time.Second
)

// callerMark has since when the caller has had the mark, so one that was cleared and set again is another.
type callerMark struct {
	caller, name string
	since        int64
}

type cachedMarks struct {
	names []string
	until time.Time
}

// Mark labels a caller because of a call, whose time it fills in. Marking again never shortens a mark.
func (l *Ledger) Mark(ctx context.Context, caller string, marks []policy.Mark, source store.MarkSource) error {
	if len(marks) == 0 {
		return nil
	}
	if err := l.sweep(ctx); err != nil {
		return err
	}
	now := l.now()
	rows := make([]store.Mark, len(marks))
	for i, m := range marks {
		if len(m.Name) > maxMarkNameBytes {
			return fmt.Errorf("a mark's name has %d bytes, and the limit is %d", len(m.Name), maxMarkNameBytes)
		}
		rows[i] = store.Mark{Name: m.Name, Expires: now.Add(m.For)}
	}
	source.At = now.UTC()
	since, err := l.store.AddMarks(ctx, caller, rows, source, maxMarksPerCaller)
	if errors.Is(err, store.ErrFull) {
		return fmt.Errorf("%s would have more than %d marks; use fewer names or shorter times", caller, maxMarksPerCaller)
	}
	l.marking.Lock()
	l.marks.Remove(caller)
	l.marking.Unlock()
	if err == nil && l.Shared() {
		l.settle(caller, rows, since)
	}
	return err
}

// settle waits for the other replicas, unless it has before and these marks have lasted since.
func (l *Ledger) settle(caller string, marks []store.Mark, since []time.Time) {
	soon := l.now().Add(clocksDifferBy)
	key := func(i int) callerMark { return callerMark{caller, marks[i].Name, since[i].UnixMicro()} }
	for i := range marks {
		if until, _ := l.settled.Get(key(i)); until.Before(soon) {
			time.Sleep(sharedMarksFreshFor)
			break
		}
	}
	for i, m := range marks {
		l.settled.Add(key(i), m.Expires)
	}
}

// Marks returns a caller's marks in order. The slice is shared: do not change it.
func (l *Ledger) Marks(ctx context.Context, caller string) ([]string, error) {
	now := l.now()
	if cached, ok := l.marks.Get(caller); ok && now.Before(cached.until) {
		return cached.names, nil
	}
	l.marking.RLock()
	defer l.marking.RUnlock()
	rows, err := l.store.Marks(ctx, caller, now)
	if err != nil {
		return nil, err
	}
	fresh := cachedMarks{until: now.Add(marksFreshFor)}
	if l.Shared() {
		fresh.until = now.Add(sharedMarksFreshFor)
	}
	for _, m := range rows {
		fresh.names = append(fresh.names, m.Name)
		if m.Expires.Before(fresh.until) {
			fresh.until = m.Expires
		}
	}
	l.marks.Add(caller, fresh)
	return fresh.names, nil
}
