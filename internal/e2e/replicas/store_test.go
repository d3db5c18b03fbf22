package replicas_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

// aStoreIsMovedAndRestored takes the steps of docs/replicas.md.
func aStoreIsMovedAndRestored(t *testing.T, cluster *pgtest.Cluster) {
	app := newApp(t)
	options := harness.Options{Config: app.Config(), Files: map[string]string{"policy/rules.rego": `package postern.request

limit contains {"rule": "cap", "key": "all", "max": 3} if input.action.name == "wipe"`}}
	s := harness.Start(t, options)
	token := s.Token("ci")
	spend := func(s *harness.Server, rules ...string) {
		t.Helper()
		session := s.Connect(harness.Client{Token: token})
		defer session.Close()
		for _, rule := range rules {
			wantRule(t, session, "wipe", rule)
		}
	}
	spend(s, "")
	s.MustRun("store", "backup", "of-sqlite.db")
	wantFailure(t, s, "exists", "store", "backup", "of-sqlite.db")
	wantFailure(t, s, "nowhere to move to", "store", "move")

	database := "store: " + cluster.Database(t)
	s.WriteConfig(app.Config() + database)
	wantFailure(t, s, "another Postern", "store", "move")
	if s.Reload() {
		t.Error("a reload changed the store")
	}
	s.Stop()
	wantFailure(t, s, "postern store move", "serve")
	s.MustRun("store", "move")
	wantFailure(t, s, "moved already", "store", "move")
	wantFailure(t, s, "--config", "off", "--data-dir", s.DataDir)
	s.Start()
	spend(s, "")
	s.MustRun("store", "backup", "of-postgres.db")
	spend(s, "", "cap")
	s.Stop()
	wantText(t, s.MustRun("audit", "verify"), "Every chain is whole")

	restore := func(backup, config string) *harness.Server {
		options.Config = app.Config() + config
		restored := harness.New(t, options)
		content, err := os.ReadFile(filepath.Join(s.Dir, backup))
		must(t, err)
		restored.WriteFile("postern-data/postern.db", string(content))
		return restored
	}
	onSQLite := restore("of-sqlite.db", "")
	onSQLite.MustRun("off")
	onSQLite.Start()
	wantStatus(t, ping(onSQLite, token), http.StatusNotFound)
	onSQLite.MustRun("on")
	harness.Eventually(t, "Postern to be on", func() bool { return ping(onSQLite, token).Status == http.StatusOK })
	spend(onSQLite, "", "", "cap")

	onPostgres := restore("of-postgres.db", database)
	wantFailure(t, onPostgres, "empty database", "store", "move")
	onPostgres.WriteConfig(app.Config() + "store: " + cluster.Database(t))
	onPostgres.MustRun("store", "move")
	onPostgres.Start()
	spend(onPostgres, "", "cap")
	wantText(t, onPostgres.MustRun("audit", "verify"), s.Addr)
}

func aMistakenStoreIsNamed(t *testing.T, cluster *pgtest.Cluster) {
	app, database := newApp(t), cluster.Database(t)
	s := harness.New(t, harness.Options{})
	for url, words := range map[string]string{
		strings.Replace(database, "postgres:", "mysql:", 1):             "expected postgres://",
		strings.Replace(database, "postern:", "postern:12/", 1):         "%2F",
		strings.Replace(database, "postern:", "postern:a@", 1):          "%40",
		strings.Replace(database, "postern:", "postern:%", 1):           "%25",
		strings.Replace(database, "postern:", "postern:wrong%40", 1):    "password authentication failed",
		strings.Replace(database, cluster.Addr, harness.FreeAddr(t), 1): "check that PostgreSQL runs",
	} {
		s.WriteConfig(fmt.Sprintf("%sstore: %q", app.Config(), url))
		wantFailure(t, s, words, "serve")
		wantFailure(t, s, words, "token", "create", "ci")
	}
	if _, err := os.Stat(filepath.Join(s.DataDir, "postern.db")); !errors.Is(err, fs.ErrNotExist) {
		t.Error("a command fell back to SQLite")
	}
}
