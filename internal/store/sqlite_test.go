package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func openIn(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	runSuite(t, func(t *testing.T) func() *Store {
		dir := t.TempDir()
		return func() *Store { return openIn(t, dir) }
	})
}

func TestTheFilesAreClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a b?c#d%20")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	valueOf(openIn(t, dir).Key(t.Context(), "k"))
	paths := []string{dir}
	for _, entry := range valueOf(os.ReadDir(dir)) {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	for _, path := range paths {
		if mode := valueOf(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 || len(paths) < 4 {
			t.Errorf("%s is %s, among %d", path, mode, len(paths))
		}
	}
}

func TestSeveralMayOpenANewStoreAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			s, err := Open(t.Context(), dir)
			if err == nil {
				err = s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestAStoreThatCannotBeUsedNamesTheMend(t *testing.T) {
	t.Parallel()
	newer, damaged, shared := t.TempDir(), t.TempDir(), t.TempDir()
	valueOf(openIn(t, newer).writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`))
	valueOf(0, os.WriteFile(filepath.Join(damaged, FileName), []byte(strings.Repeat("not a database ", 100)), 0o600))
	valueOf(0, os.Chmod(shared, 0o777|os.ModeSticky))
	for dir, mend := range map[string]string{newer: "upgrade", damaged: "backup", shared: "Postern's alone"} {
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), mend) {
			t.Errorf("want %q; got %v", mend, err)
		}
	}
}

func TestABackupThatIsStillInItsLogGetsNoName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	from, to := filepath.Join(dir, FileName), filepath.Join(t.TempDir(), "backup.db")
	s := openIn(t, dir) // while it is open the log stays, as it does on a full disk
	if err := renameWhole(from, to); err == nil || !strings.Contains(err.Error(), "room") {
		t.Fatalf("got %v", err)
	}
	valueOf(0, s.Close())
	valueOf(0, renameWhole(from, to))
}

func TestOnlyWhatCallsWriteSkipsTheWaitForTheDisk(t *testing.T) {
	t.Parallel()
	const normal, full = 1, 2 // of PRAGMA synchronous
	s, ctx := openIn(t, t.TempDir()), t.Context()
	valueOf(s.writer.Exec(`CREATE TABLE seen (level INTEGER)`))
	for _, change := range []string{"INSERT ON settings", "UPDATE ON settings", "INSERT ON counters", "UPDATE ON tokens"} {
		valueOf(s.writer.Exec(`CREATE TEMP TRIGGER "` + change + `" AFTER ` + change + ` BEGIN INSERT INTO seen SELECT * FROM pragma_synchronous; END`))
	}
	want := func(what string, level int, err error) {
		t.Helper()
		if seen := valueOf(queryRows(ctx, s.db, oneColumn[int], `SELECT DISTINCT level FROM seen`)); err != nil || !slices.Equal(seen, []int{level}) {
			t.Errorf("%s was written at the levels %v, want %d (%v)", what, seen, level, err)
		}
		valueOf(s.writer.Exec(`DELETE FROM seen`))
	}
	want("off", full, s.SetOff(ctx, true))
	counters := []Counter{{ID: "cap"}}
	want("a charge", normal, s.UpdateCounters(ctx, counters, func() (bool, error) {
		counters[0].Charges = "1"
		return true, nil
	}))
	want("a hold", full, errorOf(s.AddHold(ctx, HoldRow{ID: "h", State: "approved"}, 1, NoteFields{})))
	want("a spent hold", full, errorOf(s.ChangeHold(ctx, "h", func(h *HoldRow) (*NoteFields, error) {
		h.State = "running"
		return nil, nil
	})))
	valueOf(0, s.AddToken(ctx, Token{Name: "t", Hash: "hash"}))
	want("a token's use", normal, s.TouchToken(ctx, "hash", time.Now()))
	want("a revocation", full, s.RevokeToken(ctx, "t", time.Now()))
}
