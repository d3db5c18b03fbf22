// Package pgtest runs a scratch PostgreSQL cluster on loopback, from Debian's binaries.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Password is in every URL that a [Cluster] gives.
const Password = "scratch-cluster-secret"

// Cluster is a server that the test's end stops and deletes.
type Cluster struct {
	Addr string

	t         testing.TB
	bin, dir  string
	owner     *syscall.Credential // nil for this user
	server    *exec.Cmd
	databases atomic.Int32
}

// Start makes a cluster and waits until it serves. Without PostgreSQL the test is skipped, or fails in CI.
func Start(t testing.TB) *Cluster {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) == 0 {
		harness.Missing(t, "PostgreSQL is not installed in /usr/lib/postgresql")
	}
	// Not t.TempDir, which the cluster's own user could not enter.
	dir, err := os.MkdirTemp("", "postern-pg-")
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{Addr: harness.FreeAddr(t), t: t, bin: filepath.Dir(found[len(found)-1]), dir: dir}
	t.Cleanup(func() {
		c.Stop()
		os.RemoveAll(dir)
	})
	if err := c.prepare(); err != nil {
		t.Fatal(err)
	}
	output, err := c.command("initdb", "-D", "data", "-U", "admin", "--pwfile=password", "--auth=password", "--no-sync", "--no-locale", "-E", "UTF8").CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	c.Start()
	// Postern must need no more rights than a database's owner has.
	if err := Exec(c.url("admin", "postgres"), "CREATE ROLE postern LOGIN PASSWORD '"+Password+"'"); err != nil {
		t.Fatal(err)
	}
	return c
}

// prepare gives the folder to a user that PostgreSQL will run as, which root is not.
func (c *Cluster) prepare() error {
	passwordFile := filepath.Join(c.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(Password), 0o600); err != nil || os.Geteuid() != 0 {
		return err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	c.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(uidErr, gidErr, os.Chown(c.dir, uid, gid), os.Chown(passwordFile, uid, gid))
}

func (c *Cluster) command(program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(c.bin, program)
	}
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.SysProcAttr = c.dir, []string{}, &syscall.SysProcAttr{Credential: c.owner}
	return command
}

// Start starts a cluster that is not running, and waits until it serves.
func (c *Cluster) Start() {
	c.t.Helper()
	host, port, _ := net.SplitHostPort(c.Addr)
	server := c.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "", "-c", "fsync=off", "-c", "full_page_writes=off",
		"-c", "max_connections=400", "-c", "shared_buffers=32MB", "-c", "jit=off")
	if err := server.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.server = server
	harness.Eventually(c.t, "PostgreSQL to start", func() bool { return Exec(c.url("admin", "postgres"), "SELECT 1") == nil })
}

// Stop ends the server as a crash would.
func (c *Cluster) Stop() {
	if c.server != nil {
		_ = c.server.Process.Signal(syscall.SIGQUIT) // it may have ended already
		_ = c.server.Wait()
		c.server = nil
	}
}

func (c *Cluster) url(role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, Password, c.Addr, database)
}

// Database makes an empty database, and returns its URL.
func (c *Cluster) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", c.databases.Add(1))
	if err := Exec(c.url("admin", "postgres"), "CREATE DATABASE "+name+" OWNER postern"); err != nil {
		t.Fatal(err)
	}
	return c.url("postern", name)
}

// Admin runs a statement as the superuser.
func (c *Cluster) Admin(statement string) error { return Exec(c.url("admin", "postgres"), statement) }

// Exec runs a statement on a connection of its own.
func Exec(url, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
