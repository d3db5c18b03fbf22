package store

import (
	"database/sql"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf8"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func openAt(t *testing.T, url string) *Store {
	t.Helper()
	s, err := OpenPostgres(t.Context(), url, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	// The store must not depend on the server's default.
	valueOf(0, pgtest.Exec(cluster.Database(t), `ALTER ROLE postern SET default_transaction_isolation = 'repeatable read'`))
	// Not by t.Parallel, whose few places would go to tests that mostly wait.
	var all sync.WaitGroup
	defer all.Wait()
	for name, test := range map[string]func(*testing.T, *pgtest.Cluster){
		"several may open a new store at once":      severalOpenAtOnce,
		"errors name the mend and no password":      errorsHaveNoPassword,
		"an upgrade makes a backup first":           anUpgradeOfPostgresMakesABackup,
		"peeking makes no tables":                   peekingMakesNoTables,
		"a silent network ends every wait":          aSilentNetworkEndsEveryWait,
		"a replica that stalls loses its lock":      aStalledReplicaLosesItsLock,
		"a move takes everything, or else nothing":  aMoveTakesEverythingOrNothing,
		"it recovers from having been read-only":    itRecoversFromReadOnly,
		"of several hosts the writable one is used": theWritableHostIsUsed,
		"libpq's options connect":                   libpqOptionsConnect,
		"revocations wait for the disk":             revocationsWaitForPostgresDisk,
		"it works behind PgBouncer":                 itWorksBehindPgBouncer,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, cluster) }) })
	}
	t.Run("suite", func(t *testing.T) {
		runSuite(t, func(t *testing.T) func() *Store {
			url := cluster.Database(t)
			return func() *Store { return openAt(t, url) }
		})
	})
}

func severalOpenAtOnce(t *testing.T, cluster *pgtest.Cluster) {
	url := cluster.Database(t)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			s, err := OpenPostgres(t.Context(), url, t.TempDir())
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

func errorsHaveNoPassword(t *testing.T, cluster *pgtest.Cluster) {
	url := cluster.Database(t)
	valueOf(openAt(t, url).writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`))
	for url, mend := range map[string]string{
		url:                                "upgrade",
		strings.Replace(url, "@", "x@", 1): "password authentication failed",
		strings.Replace(url, cluster.Addr, harness.FreeAddr(t), 1):       "check that PostgreSQL runs",
		strings.Replace(url, "/test", "/none", 1):                        "does not exist",
		strings.Replace(url, "disable", "sometimes", 1):                  "wrong port or option",
		strings.Replace(url, "disable", "require&sslrootcert=absent", 1): "open absent",
		"postgres://127.0.0.1:" + pgtest.Password + "/db":                "wrong port or option",
	} {
		if _, err := OpenPostgres(t.Context(), url, t.TempDir()); err == nil || !strings.Contains(err.Error(), mend) || strings.Contains(err.Error(), pgtest.Password) {
			t.Errorf("want %q and no password; got %v", mend, err)
		}
	}
}

func aSilentNetworkEndsEveryWait(t *testing.T, cluster *pgtest.Cluster) {
	network := cluster.Relay(t, cluster.Database(t))
	s, ctx := openAt(t, network.URL), t.Context()
	valueOf(s.Off(ctx))
	network.Silent.Store(true)
	var all sync.WaitGroup
	var singleFile sync.Mutex // as callers stand behind a cache's lock
	began := time.Now()
	for i := range 100 {
		all.Go(func() {
			var err error
			if i%2 == 0 {
				err = s.SetOff(ctx, true)
			} else {
				singleFile.Lock()
				defer singleFile.Unlock()
				_, err = s.Off(ctx)
			}
			if err == nil {
				t.Error("a silent database answered")
			}
		})
	}
	all.Wait()
	if took := time.Since(began); took > harness.Patience {
		t.Errorf("the queue took %s to be refused", took)
	}
	network.Silent.Store(false)
	harness.Eventually(t, "the store to work again", func() bool { return s.SetOff(ctx, false) == nil })
}

func aStalledReplicaLosesItsLock(t *testing.T, cluster *pgtest.Cluster) {
	url, ctx := cluster.Database(t), t.Context()
	stalled, other := openAt(t, url), openAt(t, url)
	err := stalled.write(ctx, func(tx *sql.Tx) error {
		valueOf(0, putSetting(ctx, tx, "off", true))
		harness.Eventually(t, "the other's write", func() bool { return other.SetOff(ctx, false) == nil })
		return nil
	})
	if err == nil || valueOf(other.Off(ctx)) {
		t.Errorf("the stalled write was committed: %v", err)
	}
}

type unreadable struct{ fs.FS }

func (unreadable) Open(string) (fs.File, error) { return nil, fs.ErrPermission }

func aMoveTakesEverythingOrNothing(t *testing.T, cluster *pgtest.Cluster) {
	ctx, source := t.Context(), openSample(t)
	s := &subject{T: t, Store: openAt(t, cluster.Database(t))}
	s.is(errorOf(source.MoveTo(ctx, s.Store, unreadable{})), fs.ErrPermission)
	s.equal(valueOf(s.Access(ctx)), Access{})

	valueOf(source.MoveTo(ctx, s.Store, fstest.MapFS{"certificates/a.crt": {Data: []byte("pem")}, "locks/a.lock": {}}))
	checkSample(s)
	s.equal(valueOf(s.Certificates().List(ctx, "", true)), []string{"acme", "acme/account", "certificates", "certificates/a.crt"})

	_, err := source.MoveTo(ctx, s.Store, os.DirFS(t.TempDir()))
	s.equal(err != nil && strings.Contains(err.Error(), "empty database"), true)
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"", "plain é", "\x00", "\xff\xfe", escape, escape + "00", "\xef\xbf" + escape + "\xbf", "\ufffd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		unescapeText(text)
		if stored := escapeText(text); !utf8.ValidString(stored) || strings.Contains(stored, "\x00") || unescapeText(stored) != text {
			t.Errorf("%q is stored as %q, and read as %q", text, stored, unescapeText(stored))
		}
	})
}
