package store

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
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
