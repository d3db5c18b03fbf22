package console

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

type stamped struct {
	at   time.Time
	line string
}

// slowRecords gives up after ten lines, as a search of a long log does.
type slowRecords struct {
	lines []stamped // oldest first
	read  int
}

func (s *slowRecords) Search(_ context.Context, q audit.Query, each func(time.Time, []byte) bool) (next time.Time, err error) {
	left := 10
	for _, l := range slices.Backward(s.lines) {
		if l.at.Before(q.Since) || !q.Before.IsZero() && !l.at.Before(q.Before) {
			continue
		}
		if left--; left < 0 {
			return next, nil
		}
		s.read, next = s.read+1, l.at
		each(l.at, []byte(l.line))
	}
	return time.Time{}, nil
}

func (s *slowRecords) call(at time.Time, outcome string) {
	// What a caller wrote must not pass for the outcome.
	s.lines = append(s.lines, stamped{at, fmt.Sprintf(`{"v":1,"event":"call","tool":%q,"outcome":%q,"arguments":{"a":1,"outcome":"denied"}}`, `x,"outcome":"denied"`, outcome)})
}

func TestTrafficCountsEachRecordOnceOverSeveralLooks(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 30, 0, time.UTC)
	records := &slowRecords{}
	records.call(now.Add(-30*time.Hour), "ok")
	for i := 60; i > 0; i-- {
		records.call(now.Add(-time.Duration(i)*5*time.Minute), []string{"ok", "denied", "held", "error", "unknown"}[i%5])
	}
	records.lines = append(records.lines, stamped{now.Add(-time.Minute), `{"v":1,"event":"refused","count":7}`},
		stamped{now.Add(-time.Minute / 2), `{"v":1,"event":"call","outcome":"denied","arguments":null,"count":100}`})

	var tally traffic
	var counted minutes
	looks := 0
	for whole := false; !whole; looks++ {
		now = now.Add(2 * time.Second)
		records.call(now.Add(-time.Second), "ok")
		var err error
		if counted, whole, err = tally.look(t.Context(), records, now); err != nil || looks > 20 {
			t.Fatalf("look %d: %v", looks, err)
		}
	}
	drawn := drawChart(chooseSpan("", counted, now), counted, now)
	if want := (counts{Calls: 160 + looks, Refused: 112, Held: 12, Failed: 24, TurnedAway: 7}); looks < 3 || drawn.Total != want || drawn.Name != "6h" {
		t.Errorf("after %d looks the chart of %s has %+v, want %+v", looks, drawn.Name, drawn.Total, want)
	}

	records.read = 0
	if _, _, err := tally.look(t.Context(), records, now.Add(time.Minute)); err != nil || records.read > 6 {
		t.Errorf("a later look read %d records again: %v", records.read, err)
	}
}

func TestOneRefusalShowsAmongThousands(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	drawn := drawChart(spans[0], minutes{now.Unix() / 60: {Calls: 5500, Refused: 1, Failed: 1}}, now)
	if last := drawn.Bars[len(drawn.Bars)-1]; drawn.Top != 6000 || last.FailedY > 99 || last.RefusedY > last.FailedY-1 || last.CallsY != 8.3 {
		t.Errorf("the scale ends at %d, and the last bar is %+v", drawn.Top, last)
	}
}
