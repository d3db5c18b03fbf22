package setup

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/postern-mcp/postern/internal/apps"
)

const socketApp = "unix:/run/app.sock"

func TestOnlyAnOrdinaryFileCanBeTheConfiguration(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{dir, dir + "/new/", dir + "/pipe", dir + "/postern.env"} {
		if _, err := New(t.Context(), Options{App: socketApp, File: file, Ask: script{}}); err == nil || !strings.Contains(err.Error(), "give --config") {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestLinksAndAnEarlierBackupAreAskedAbout(t *testing.T) {
	p := mustPlan(t, Options{App: socketApp})
	write(t, p.File+"~", "# written by hand")
	for _, link := range []string{p.File, p.SecretsFile()} {
		if err := os.Symlink("elsewhere", link); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := p.Replaces(), []string{p.File, p.File + "~", "the link " + p.SecretsFile()}; !slices.Equal(got, want) {
		t.Errorf("it replaces %q, want %q", got, want)
	}
}

func TestTheSecretsKeepTheirOwner(t *testing.T) {
	p, owner := mustPlan(t, Options{App: socketApp}), os.Geteuid()
	if owner == 0 {
		owner = 4321
	}
	if err := os.Chown(write(t, p.SecretsFile(), ""), owner, -1); err != nil {
		t.Fatal(err)
	}
	saved(t, p)
	info, err := os.Stat(p.SecretsFile())
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != owner || info.Mode().Perm() != 0o600 {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestASecretBesideAVariableOrInACommandLineLeavesTheConfiguration(t *testing.T) {
	from := write(t, t.TempDir()+"/.mcp.json", `{"mcpServers": {
		"a": {"command": "sh", "args": ["-c", "exec app --token hunter2-a"], "env": {"API_KEY": "hunter2-b-${NO_SUCH_STAGE}"}},
		"b": {"command": "sh", "args": ["-c", "exec app --dir ${NO_SUCH_DIR} --token hunter2-c"]},
		"c": {"command": "API_KEY=hunter2-d npx app"},
		"d": {"url": "https://d.example/mcp", "headers": {"Authorization": "Bearer ${NO_SUCH_TOKEN}"}},
		"e": {"command": "sh", "args": ["-c", "exec app --port 80"]}}}`)
	p := mustPlan(t, Options{From: from})
	shown := string(p.Text()) + strings.Join(p.Notes, "\n")
	if strings.Contains(shown, "hunter2") {
		t.Errorf("a secret is in:\n%s", shown)
	}
	hasAll(t, shown, `"Bearer ${D__NO_SUCH_TOKEN}"`, `"exec app --port 80"`, `"c" is left out: its command starts with NAME=value`)
	if a := p.Config.Upstreams["a"].App.(*apps.MCP); a.Command[2] != "exec app --token hunter2-a" || a.Env["API_KEY"] != "hunter2-b-1234" {
		t.Errorf("got %q and %q", a.Command, a.Env)
	}
}
