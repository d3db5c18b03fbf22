package pgtest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const bouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = plain
auth_file = %s
pool_mode = transaction
default_pool_size = 5
max_client_conn = 1000
server_round_robin = 1
`

// Bouncer starts PgBouncer in transaction mode before the cluster, and returns what turns a database's URL into one through it.
func (c *Cluster) Bouncer(t testing.TB) (through func(url string) string) {
	t.Helper()
	const program = "/usr/sbin/pgbouncer"
	if _, err := os.Stat(program); err != nil {
		harness.Missing(t, "PgBouncer is not installed in /usr/sbin")
	}
	addr := harness.FreeAddr(t)
	host, port, _ := net.SplitHostPort(c.Addr)
	ownHost, ownPort, _ := net.SplitHostPort(addr)
	config, users := filepath.Join(c.dir, ownPort+".ini"), filepath.Join(c.dir, ownPort+".users")
	for file, text := range map[string]string{config: fmt.Sprintf(bouncerConfig, host, port, ownHost, ownPort, users), users: `"postern" "` + Password + `"`} {
		if err := os.WriteFile(file, []byte(text+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	bouncer := c.command(program, config)
	if err := bouncer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = bouncer.Process.Kill() // it may have ended already
		_ = bouncer.Wait()
	})
	through = func(url string) string { return strings.Replace(url, c.Addr, addr, 1) }
	harness.Eventually(t, "PgBouncer to start", func() bool { return Exec(through(c.url("postern", "postgres")), "SELECT 1") == nil })
	return through
}
