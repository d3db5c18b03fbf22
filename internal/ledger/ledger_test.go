package ledger

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

type fixture struct {
	*Ledger
	t     testing.TB
	clock time.Time
}

func open(t testing.TB, dir string) *fixture {
	t.Helper()
	s, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	f := &fixture{Ledger: New(s), t: t, clock: time.Unix(1_800_000_000, 0)}
	f.now = func() time.Time { return f.clock }
	return f
}

func (f *fixture) pass(d time.Duration) { f.clock = f.clock.Add(d) }

func (f *fixture) fits(limits ...policy.Limit) {
	f.t.Helper()
	if over, _, err := f.Reserve(f.t.Context(), limits); over != nil || err != nil {
		f.t.Fatalf("over %+v, error %v; want room", over, err)
	}
}

func (f *fixture) refuses(rule string, wait time.Duration, limits ...policy.Limit) {
	f.t.Helper()
	over, got, err := f.Reserve(f.t.Context(), limits)
	if err != nil || over == nil || over.Rule != rule || got != wait {
		f.t.Fatalf("over %+v, wait %s, error %v; want %s and %s", over, got, err, rule, wait)
	}
}

func limit(rule, most, cost string, per time.Duration) policy.Limit {
	return policy.Limit{Rule: rule, Key: "k", Max: json.Number(most), Cost: json.Number(cost), Per: per}
}

// inBoth runs a test with a window that is kept in memory and one that is stored.
func inBoth(t *testing.T, test func(*testing.T, *fixture, time.Duration)) {
	for _, per := range []time.Duration{10 * time.Second, time.Hour} {
		t.Run(per.String(), func(t *testing.T) { test(t, open(t, t.TempDir()), per) })
	}
}

func TestWindowSlides(t *testing.T) {
	inBoth(t, func(_ *testing.T, f *fixture, per time.Duration) {
		one := limit("r", "2", "1", per)
		f.fits(one)
		f.pass(per / 2)
		f.fits(one)
		f.refuses("r", per/2, one)
		f.refuses("r", per, limit("r", "2", "2", per))
		f.refuses("r", 0, limit("r", "2", "3", per))
		f.pass(per / 2)
		f.fits(one)
		f.refuses("r", per/2, one)
	})
}

func TestDecimalsAreExact(t *testing.T) {
	inBoth(t, func(_ *testing.T, f *fixture, per time.Duration) {
		f.fits(limit("r", "0.3", "0.1", per))
		f.fits(limit("r", "0.3", "2e-1", per))
		f.refuses("r", per, limit("r", "0.3", "1e-30", per))
		f.fits(limit("r", "0.3", "0", per))
		f.refuses("big", 0, limit("big", "9007199254740992", "9007199254740993", per))
	})
}

func TestUnusableNumbersAreErrors(t *testing.T) {
	f := open(t, t.TempDir())
	for _, bad := range []string{"-1", "1e999999999", "1e-999999999", "0e999999999", "NaN", "x", strings.Repeat("9", 101)} {
		for _, l := range []policy.Limit{limit("r", "5", bad, 0), limit("r", bad, "1", 0)} {
			if _, _, err := f.Reserve(t.Context(), []policy.Limit{l}); err == nil {
				t.Errorf("max %s with cost %s was taken", l.Max, l.Cost)
			}
		}
	}
}

func TestAllOrNothing(t *testing.T) {
	f := open(t, t.TempDir())
	brief, lasting := limit("brief", "1", "1", time.Second), limit("lasting", "1", "1", 0)
	f.refuses("none", 0, brief, lasting, limit("none", "0", "1", time.Second))
	f.refuses("none", 0, brief, lasting, limit("none", "0", "1", time.Hour))
	f.fits(brief, lasting)
	f.refuses("lasting", 0, brief, lasting)
}

func TestLimitsOfOneRuleAndKeyAddUp(t *testing.T) {
	inBoth(t, func(_ *testing.T, f *fixture, per time.Duration) {
		f.refuses("r", 0, limit("r", "10", "6", per), limit("r", "10", "5", per))
		f.refuses("r", 0, limit("r", "99", "6", per), limit("r", "6", "1", per))
		f.fits(limit("r", "10", "6", per), limit("r", "10", "4", per))
		f.refuses("r", per, limit("r", "10", "1", per))

		short, long := limit("two", "1", "1", per), limit("two", "2", "1", 3*per)
		f.fits(short, long)
		f.pass(per)
		f.fits(short, long)
		f.refuses("two", 2*per, short, long)
	})
}

func TestRuleAndKeyDoNotRunTogether(t *testing.T) {
	f := open(t, t.TempDir())
	f.fits(policy.Limit{Rule: "ab", Key: "c", Max: "1"})
	f.fits(policy.Limit{Rule: "a", Key: "bc", Max: "1"})
}

func TestRefundGivesBackNoMoreThanWasCharged(t *testing.T) {
	inBoth(t, func(t *testing.T, f *fixture, per time.Duration) {
		one := limit("r", "1", "1", per)
		f.fits(one)
		for range 2 {
			if err := f.Refund(t.Context(), []policy.Limit{one}); err != nil {
				t.Fatal(err)
			}
		}
		f.fits(one)
		f.refuses("r", per, one)
	})
}

func TestRacingReservationsStopAtTheCap(t *testing.T) {
	dir := t.TempDir()
	for per, ledgers := range map[time.Duration][]*fixture{time.Minute: {open(t, dir)}, 0: {open(t, dir), open(t, dir)}} {
		var passed atomic.Int32
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				over, _, err := ledgers[i%len(ledgers)].Reserve(t.Context(), []policy.Limit{limit("cap", "50", "1", per)})
				if err != nil {
					t.Error(err)
				} else if over == nil {
					passed.Add(1)
				}
			})
		}
		wg.Wait()
		if passed.Load() != 50 {
			t.Errorf("per %s: %d passed, want 50", per, passed.Load())
		}
	}
	open(t, dir).refuses("cap", 0, limit("cap", "50", "1", 0))
}

func TestNoWindowHoldsMoreThanMaxAndNoRefusalIsLong(t *testing.T) {
	const per, most = 10 * time.Second, 300
	f := open(t, t.TempDir())
	random := rand.New(rand.NewPCG(1, 2))
	var passed []time.Time
	within := func(d time.Duration) int {
		first, _ := slices.BinarySearchFunc(passed, f.clock.Add(-d+1), time.Time.Compare)
		return len(passed) - first
	}
	for range 5000 {
		f.pass(time.Duration(random.IntN(50)) * time.Millisecond)
		over, _, err := f.Reserve(t.Context(), []policy.Limit{limit("r", fmt.Sprint(most), "1", per)})
		if err != nil {
			t.Fatal(err)
		}
		if over == nil {
			passed = append(passed, f.clock)
		}
		if within(per) > most || over != nil && within(per+per/slotsPerWindow) < most {
			t.Fatalf("%d in the window, refused: %t", within(per), over != nil)
		}
		for _, tally := range f.brief.tallies {
			if len(tally.slots) > slotsPerWindow+1 {
				t.Fatalf("%d slots", len(tally.slots))
			}
		}
	}
}

func TestFullTablesRefuseNewKeysUntilOldOnesLapse(t *testing.T) {
	inBoth(t, func(t *testing.T, f *fixture, per time.Duration) {
		f.capacity, f.brief.capacity = 2, 2
		f.fits(limit("a", "9", "1", per), limit("b", "9", "1", per))
		if _, _, err := f.Reserve(t.Context(), []policy.Limit{limit("c", "9", "1", per)}); err == nil {
			t.Fatal("a third key was taken")
		}
		f.fits(limit("a", "9", "1", per))
		f.pass(per)
		f.fits(limit("c", "9", "1", per), limit("d", "9", "1", per))
	})
}

func TestAClockThatJumpsForwardEmptiesNoWindowForGood(t *testing.T) {
	const year = 365 * 24 * time.Hour
	f := open(t, t.TempDir())
	used, untouched := limit("used", "2", "1", time.Hour), limit("untouched", "1", "1", time.Hour)
	f.fits(used, untouched)
	if err := f.Mark(t.Context(), "ann", []policy.Mark{{Name: "read", For: time.Hour}}, store.MarkSource{}); err != nil {
		t.Fatal(err)
	}
	f.pass(year)
	f.fits(used) // and sweeps
	f.fits(used)
	f.pass(-year + time.Minute)

	f.refuses("untouched", 59*time.Minute, untouched)
	f.fits(used)
	f.refuses("used", 59*time.Minute, used)
	if marks, err := f.Marks(t.Context(), "ann"); err != nil || len(marks) != 1 {
		t.Errorf("marks %v, %v", marks, err)
	}
	// Nor do the charges of the wrong time keep the window full.
	f.pass(time.Hour)
	f.fits(used, used)
}

func TestAClockThatWasHoursAheadLocksNoLimit(t *testing.T) {
	f := open(t, t.TempDir())
	hourly := limit("r", "3", "1", time.Hour)
	f.pass(8 * time.Hour)
	f.fits(hourly)
	f.pass(-8 * time.Hour)
	for range 12 {
		f.fits(hourly)
		f.pass(time.Hour)
	}
	// A small step back hands out nothing.
	f.fits(hourly, hourly, hourly)
	f.pass(-30 * time.Minute)
	f.refuses("r", 90*time.Minute, hourly)
}

func TestAStoredTallyStaysSmall(t *testing.T) {
	per := limit("r", "1000", "1", time.Hour)
	c, err := newClaim(&per)
	if err != nil {
		t.Fatal(err)
	}
	text := ""
	for now := time.Unix(1_800_000_000, 0); now.Unix() < 1_800_030_000; now = now.Add(time.Minute) {
		stored, err := decodeTally(text)
		if err != nil {
			t.Fatal(err)
		}
		stored.setAside(time.Hour, now)
		stored.charge(&c, now)
		text = stored.encode()
	}
	if slots := len(strings.Fields(text)); slots != slotsPerWindow+2 {
		t.Errorf("%d slots", slots)
	}
}

func TestMarks(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	mark := func(name string, d time.Duration) {
		t.Helper()
		if err := f.Mark(t.Context(), "ann", []policy.Mark{{Name: name, For: d}}, store.MarkSource{}); err != nil {
			t.Fatal(err)
		}
	}
	want := func(f *fixture, caller string, names ...string) {
		t.Helper()
		if got, err := f.Marks(t.Context(), caller); err != nil || !slices.Equal(got, names) {
			t.Fatalf("marks of %s: %v, %v; want %v", caller, got, err, names)
		}
	}
	want(f, "ann")
	mark("long", time.Hour)
	mark("long", time.Millisecond)
	mark("short", 100*time.Millisecond)
	want(f, "ann", "long", "short")
	want(f, "bob")
	f.pass(100 * time.Millisecond)
	want(f, "ann", "long")
	f.store.Close()
	want(f, "ann", "long") // from the cache
	restarted := open(t, dir)
	restarted.pass(time.Minute)
	want(restarted, "ann", "long")
}

func TestAFailedStoreChargesNothing(t *testing.T) {
	f := open(t, t.TempDir())
	f.store.Close()
	brief := limit("brief", "1", "1", time.Second)
	if _, _, err := f.Reserve(t.Context(), []policy.Limit{brief, limit("lasting", "1", "1", 0)}); err == nil {
		t.Fatal("no error")
	}
	f.fits(brief)
}

func FuzzAmount(f *testing.F) {
	for _, seed := range []string{"1", "0.10", "1e100", "1e-100", "-0", "1e2147483647"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l := limit("r", "1", text, time.Hour)
		c, err := newClaim(&l)
		if err != nil {
			return
		}
		var before tally
		before.charge(&c, time.Now())
		after, err := decodeTally(before.encode())
		if err != nil || !after.total.Equal(c.cost) || len(before.encode()) > 3*maxDigits {
			t.Fatalf("%q was stored as %q: %v", text, before.encode(), err)
		}
	})
}

func BenchmarkReserve(b *testing.B) {
	for _, per := range []time.Duration{time.Minute, time.Hour, 0} {
		b.Run(per.String(), func(b *testing.B) {
			f := open(b, b.TempDir())
			for b.Loop() {
				f.pass(per / 1000)
				f.fits(limit("r", "1000000000", "1", per))
			}
		})
	}
}

func BenchmarkMark(b *testing.B) {
	f, marks := open(b, b.TempDir()), []policy.Mark{{Name: "untrusted", For: time.Hour}, {Name: "private", For: time.Hour}}
	for i := 0; b.Loop(); i++ {
		err := f.Mark(b.Context(), "ann", marks, store.MarkSource{Upstream: "files", Tool: "read", Arguments: fmt.Sprint(i)})
		if _, failed := f.Marks(b.Context(), "ann"); err != nil || failed != nil {
			b.Fatal(err, failed)
		}
	}
}
