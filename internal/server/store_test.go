package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
	"github.com/postern-mcp/postern/internal/store"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantLost expects the server and the commands to refuse, also once they have all tried.
func (s *rig) wantLost(cfg *config.Config, cause string) {
	s.t.Helper()
	for range 2 {
		_, err := OpenStore(s.t.Context(), cfg)
		_, createErr := CreateStore(s.t.Context(), cfg)
		for _, err := range []error{err, createErr, s.open(Options{Config: cfg})} {
			if want(s.t, err, cause); !errors.Is(err, ErrStoreLost) {
				s.t.Fatalf("got %v", err)
			}
		}
	}
}

func TestALostStoreIsRefused(t *testing.T) {
	text := fmt.Sprintf(guarding, "app")
	another := func(t *testing.T, file string) error {
		cfg := &config.Config{DataDir: t.TempDir()}
		state, err := CreateStore(t.Context(), cfg)
		must(t, err)
		return errors.Join(state.Close(), os.Rename(filepath.Join(cfg.DataDir, store.FileName), file))
	}
	for name, c := range map[string]struct {
		lose  func(t *testing.T, file string) error
		cause string
	}{
		"deleted": {func(_ *testing.T, file string) error { return os.Remove(file) }, "missing or empty"},
		"emptied": {func(_ *testing.T, file string) error { return os.Truncate(file, 0) }, "missing or empty"},
		"swapped": {another, "holds another store"},
		"deleted with the file that names it": {func(_ *testing.T, file string) error {
			return errors.Join(os.Remove(file), os.Remove(filepath.Join(filepath.Dir(file), storeIDFile)))
		}, "missing or empty"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newRig(t).start(text)
				cfg, backup := s.cfg, filepath.Join(s.dir, "backup.db")
				file := filepath.Join(cfg.DataDir, store.FileName)
				must(t, s.store.SetOff(t.Context(), true), s.store.Backup(t.Context(), backup), s.Stop(nil), c.lose(t, file))
				s.wantLost(cfg, c.cause)

				must(t, os.Rename(backup, file))
				want(t, s.start(text).get("/mcp"), "404")
				must(t, s.Stop(nil), c.lose(t, file), AcceptStore(t.Context(), cfg))
				want(t, s.call(s.start(text).connect(harness.Revision2026), "quick"), "app")
				time.Sleep(5 * time.Second)
				if notes := s.audited("store_replaced", "at"); len(notes) != 1 {
					t.Errorf("the audit log has %d records of starting over", len(notes))
				}
			})
		})
	}
}

func TestAStoreThatIsLostWhileInUseStopsAllCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t).start(fmt.Sprintf(guarding, "app"))
		session, file := s.connect(harness.Revision2026), filepath.Join(s.cfg.DataDir, store.FileName)
		must(t, os.Rename(file, file+".away"))
		time.Sleep(2 * time.Second)
		want(t, s.get("/readyz"), "503 the store")
		want(t, s.call(session, "quick"), "Service Unavailable")
		s.wantEvents("")

		must(t, os.Rename(file+".away", file))
		time.Sleep(2 * time.Second)
		want(t, s.call(session, "quick"), "app")
	})
}

func TestPostgreSQL(t *testing.T) {
	cluster, s := pgtest.Start(t), newRig(t)
	url, onSQLite := cluster.Database(t), fmt.Sprintf(guarding, "app")
	text := onSQLite + "store: " + url
	if _, err := OpenStore(t.Context(), s.config(text)); !errors.Is(err, ErrNoStore) {
		t.Errorf("before the first start, a command gets %v", err)
	}
	awaitReady := func(answer string) {
		harness.Eventually(t, "/readyz to say "+answer, func() bool { return s.get("/readyz") == answer })
	}
	s.start(text)
	must(t, cluster.Admin(`ALTER SYSTEM SET default_transaction_read_only = on`), cluster.Admin(`SELECT pg_reload_conf()`))
	awaitReady("503 the store cannot be written")
	must(t, cluster.Admin(`ALTER SYSTEM RESET default_transaction_read_only`), cluster.Admin(`SELECT pg_reload_conf()`))
	awaitReady("200 ok")
	want(t, s.call(s.connect(harness.Revision2026), "quick"), "app")

	must(t, pgtest.Exec(url, `TRUNCATE settings`))
	awaitReady("503 the store cannot be read")
	must(t, s.Stop(nil))
	s.wantLost(s.config(text), "is empty")
	s.wantLost(s.config(onSQLite), "missing or empty")
	// A new replica cannot know, and must not make the loss pass with the others.
	must(t, newRig(t).start(text).Stop(nil))
	s.wantLost(s.config(text), "holds another store")
	must(t, AcceptStore(t.Context(), s.config(text)))
	s.start(text)
}
