package audit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/clock"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/store"
)

// The store's own suite shows that both engines keep copies alike.
func newDatabase(t *testing.T) *store.Store {
	t.Parallel()
	state, err := store.Open(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { state.Close() })
	return state
}

// runShared is one run of a replica, which writes count records.
func runShared(t *testing.T, state *store.Store, dir string, count int) {
	l := open(t, dir, 2000)
	l.Share(state, filepath.Base(dir))
	appendNotes(t, l, count)
	must(t, l.Close())
}

// wantCopies checks that every copy is whole, and how many records they have.
func wantCopies(t *testing.T, state *store.Store, want ...uint64) []Copy {
	t.Helper()
	copies, err := VerifyCopies(t.Context(), state, "", "")
	must(t, err)
	var got []uint64
	for _, c := range copies {
		must(t, c.Err)
		got = append(got, c.Records)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the copies have %d records, want %d", got, want)
	}
	return copies
}

func TestTheCopyCarriesOnWhereItEnds(t *testing.T) {
	state, dir := newDatabase(t), t.TempDir()
	runShared(t, state, dir, 50)
	unshared := open(t, dir, 2000) // as during an outage
	appendNotes(t, unshared, 30)
	must(t, unshared.Close())
	runShared(t, state, dir, 1)
	if copied, own := wantCopies(t, state, 81)[0], wantRecords(t, dir, 81); copied.Head != own.Head {
		t.Errorf("the copy ends in %s, and the files in %s", copied.Head, own.Head)
	}
}

func TestFilesThatDifferFromTheCopyDoNotReplaceIt(t *testing.T) {
	for name, more := range map[string]int{"shorter": 1, "longer": 4} {
		t.Run(name, func(t *testing.T) {
			state, dir := newDatabase(t), t.TempDir()
			runShared(t, state, dir, 5)
			must(t, os.WriteFile(filepath.Join(dir, currentName), []byte(strings.Join(allLines(t, dir)[:2], "\n")+"\n"), 0o600))
			runShared(t, state, dir, more)
			want := []uint64{5, uint64(2 + more)}
			slices.Sort(want)
			wantCopies(t, state, want...)
		})
	}
}

func TestRetentionReachesTheCopy(t *testing.T) {
	state, dir := newDatabase(t), t.TempDir()
	runShared(t, state, dir, 100)
	l := open(t, dir, 2000)
	l.Share(state, "here")
	l.SetRetention(Retention{MaxBytes: 8000})
	harness.Eventually(t, "the files to be pruned", func() bool {
		_, err := os.Stat(filepath.Join(dir, rotatedName(1)))
		return err != nil
	})
	must(t, l.Close())
	own, err := Verify(dir, "")
	must(t, err)
	if copied := wantCopies(t, state, own.Records)[0]; copied.Pruned != own.Pruned || copied.Pruned == 0 {
		t.Errorf("the copy lacks %d records, and the files %d", copied.Pruned, own.Pruned)
	}
}

func TestTheCopiesOfRetiredReplicasExpire(t *testing.T) {
	state := newDatabase(t)
	synctest.Test(t, func(t *testing.T) { retiredCopiesExpire(t, state) })
}

func retiredCopiesExpire(t *testing.T, state *store.Store) {
	ctx, now := t.Context(), time.Now().Add(clock.TrustAfter)
	const day = 24 * time.Hour
	for id, times := range map[string][2]time.Duration{"old": {9 * day, 9 * day}, "large": {3 * day, 3 * day}, "recent": {day, day}, "quiet": {9 * day, 0}} {
		chain := store.AuditChain{ID: id, Written: now.Add(-times[0]), Seen: now.Add(-times[1])}
		must(t, state.ExtendAudit(ctx, chain, "", []store.AuditRecord{{Seq: 1, Line: strings.Repeat("x", 100)}}, 0))
	}
	s := &sharer{log: open(t, t.TempDir(), 2000), store: state}
	for _, step := range []struct {
		wait time.Duration
		keep Retention
		left string
	}{
		{0, Retention{}, "large old quiet recent"},
		{0, Retention{MaxAge: 7 * day}, "large old quiet recent"}, // the clock may be wrong
		{clock.TrustAfter, Retention{MaxAge: 7 * day}, "large quiet recent"},
		{0, Retention{MaxBytes: 150}, "quiet recent"},
	} {
		time.Sleep(step.wait)
		s.log.SetRetention(step.keep)
		must(t, s.pruneRetired(ctx))
		chains, err := state.AuditChains(ctx)
		must(t, err)
		var left []string
		for _, chain := range chains {
			left = append(left, chain.ID)
		}
		if slices.Sort(left); strings.Join(left, " ") != step.left {
			t.Errorf("%+v left %s, want %s", step.keep, left, step.left)
		}
	}
	must(t, state.DeliverNotes(ctx, s.log.Append))
	if lines := strings.Join(allLines(t, s.log.dir), "\n"); strings.Count(lines, `"event":"chain_pruned"`) != 2 {
		t.Errorf("the deletions are not on record: %s", lines)
	}
}

func TestSearchPagesThroughAllReplicas(t *testing.T) {
	state := newDatabase(t)
	runShared(t, state, t.TempDir(), 400)
	runShared(t, state, t.TempDir(), 400)
	var times []time.Time
	for q := (Query{Words: []string{"HELLO"}}); ; {
		next, err := Shared{state}.Search(t.Context(), q, func(at time.Time, _ []byte) bool {
			times = append(times, at)
			return len(times)%600 != 0
		})
		must(t, err)
		if q.Before = next; next.IsZero() {
			break
		}
	}
	if len(times) != 800 || !slices.IsSortedFunc(times, func(a, b time.Time) int { return b.Compare(a) }) {
		t.Errorf("found %d of 800 records, or not newest first", len(times))
	}
}
