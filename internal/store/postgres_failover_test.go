package store

import (
	"crypto/tls"
	"database/sql"
	"net"
	"path"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

// setReadOnly applies to new sessions. Turning it on ends the old ones, as a failover does.
func setReadOnly(cluster *pgtest.Cluster, url, value string) {
	name, _, _ := strings.Cut(path.Base(url), "?")
	valueOf(0, cluster.Admin(`ALTER DATABASE `+name+` SET default_transaction_read_only = `+value))
	if value == "on" {
		valueOf(0, cluster.Admin(`SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '`+name+`'`))
	}
}

func itRecoversFromReadOnly(t *testing.T, cluster *pgtest.Cluster) {
	url, ctx := cluster.Database(t), t.Context()
	s := openAt(t, url)
	setReadOnly(cluster, url, "on")
	isReadOnly := func(err error) bool { return err != nil && strings.Contains(err.Error(), "PostgreSQL is read-only") }
	harness.Eventually(t, "a refused write", func() bool { return isReadOnly(s.SetOff(ctx, true)) })
	harness.Eventually(t, "the probe to fail", func() bool { return isReadOnly(s.Writable(ctx)) })
	harness.Eventually(t, "a read", func() bool { return errorOf(s.Off(ctx)) == nil })

	setReadOnly(cluster, url, "off")
	for range 2 * sharedWriters {
		if err := s.SetOff(ctx, true); err != nil {
			t.Fatalf("after the database has come back: %v", err)
		}
	}
	harness.Eventually(t, "the probe to pass", func() bool { return s.Writable(ctx) == nil })

	// A server that is fenced off keeps its sessions. One refused write must replace them all.
	reader := valueOf(queryRow(ctx, s.db, oneColumn[int], `SELECT pg_backend_pid()`))
	s.writer.SetMaxOpenConns(1)
	valueOf(s.writer.Exec(`SET default_transaction_read_only = on`))
	if first, second := s.SetOff(ctx, false), s.SetOff(ctx, false); !isReadOnly(first) || second != nil {
		t.Errorf("got %v, and then %v", first, second)
	}
	if valueOf(queryRow(ctx, s.db, oneColumn[int], `SELECT pg_backend_pid()`)) == reader {
		t.Error("reads still go to the server that turned read-only")
	}
}

func theWritableHostIsUsed(t *testing.T, primary *pgtest.Cluster) {
	standby, url := pgtest.Start(t), primary.Database(t)
	name, _, _ := strings.Cut(path.Base(url), "?")
	valueOf(0, standby.Admin(`CREATE DATABASE `+name+` OWNER postern`))
	setReadOnly(standby, url, "on")
	s := openAt(t, strings.Replace(url, primary.Addr, standby.Addr+","+primary.Addr, 1))
	valueOf(0, s.SetOff(t.Context(), true))
	if !valueOf(s.Off(t.Context())) {
		t.Error("the write cannot be read")
	}
}

func itWorksBehindPgBouncer(t *testing.T, cluster *pgtest.Cluster) {
	through := cluster.Bouncer(t)
	runSuite(t, func(t *testing.T) func() *Store {
		url := through(cluster.Database(t))
		return func() *Store { return openAt(t, url) }
	})
}

func libpqOptionsConnect(t *testing.T, cluster *pgtest.Cluster) {
	url := cluster.Database(t)
	address, port, _ := net.SplitHostPort(cluster.Addr)
	for _, url := range []string{
		url + "&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000",
		url + "&gssencmode=disable&sslcompression=0&client_encoding=auto&load_balance_hosts=random&ssl_min_protocol_version=TLSv1.3",
		strings.Replace(url, address, "localhost", 1) + "&hostaddr=" + address,
		strings.Replace(url, cluster.Addr, "", 1) + "&hostaddr=" + address + "&port=" + port,
	} {
		s := openAt(t, url+"&fallback_application_name=mine")
		if name := valueOf(queryRow(t.Context(), s.db, oneColumn[string], `SHOW application_name`)); name != "mine" {
			t.Errorf("the application is named %q", name)
		}
		s.Close()
	}
}

func TestLibpqOptions(t *testing.T) {
	config, _, err := parsePostgresURL("postgres://a.test,b.test/db?hostaddr=192.0.2.1,192.0.2.2&sslmode=verify-full&ssl_min_protocol_version=TLSv1.3")
	if err != nil {
		t.Fatal(err)
	}
	if b := config.Fallbacks[0]; config.Host != "192.0.2.1" || b.Host != "192.0.2.2" || b.TLSConfig.ServerName != "b.test" || b.TLSConfig.MinVersion != tls.VersionTLS13 {
		t.Errorf("got %s and %+v", config.Host, b)
	}
	for _, option := range []string{"sslcrl=revoked.pem", "gssencmode=require", "requiressl=1", "keepalives_idle=soon", "hostaddr=db.test", "hostaddr=192.0.2.1,192.0.2.2"} {
		name, _, _ := strings.Cut(option, "=")
		if err := CheckPostgresURL("postgres://me:hunter2@a.test/db?" + option); err == nil || !strings.Contains(err.Error(), name+":") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", option, err)
		}
	}
}

func revocationsWaitForPostgresDisk(t *testing.T, cluster *pgtest.Cluster) {
	s, ctx := openAt(t, cluster.Database(t)+"&synchronous_commit=off"), t.Context()
	valueOf(0, s.revoke(ctx, func(tx *sql.Tx) error {
		if got := valueOf(queryRow(ctx, tx, oneColumn[string], `SHOW synchronous_commit`)); got != "on" {
			t.Errorf("synchronous_commit is %s", got)
		}
		return nil
	}))
}
