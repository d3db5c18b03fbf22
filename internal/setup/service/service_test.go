package service

import (
	"context"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/examples"
)

// newMachine is a folder in which commands are only noted. Once it has been made, the service's user is the test's own.
func newMachine(t *testing.T, program string, files ...string) (*Machine, *[]string) {
	var ran []string
	m := &Machine{Root: t.TempDir()}
	m.Program = m.Root + program
	m.Run = func(_ context.Context, command ...string) (string, error) {
		ran = append(ran, strings.Join(command[:2], " "))
		return "", nil
	}
	m.Lookup = func(string) (*user.User, error) {
		if !slices.Contains(ran, "useradd --system") {
			return nil, errors.New("no such user")
		}
		return user.Current()
	}
	for _, name := range append(files, program, ConfigFile, "/etc/postern/postern.env") {
		if err := errors.Join(os.MkdirAll(filepath.Dir(m.Root+name), 0o700), os.WriteFile(m.Root+name, []byte(name), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return m, &ran
}

func (m *Machine) text(name string) string {
	text, _ := os.ReadFile(m.Root + name)
	return string(text)
}

func TestABinaryBuiltAtHomeIsCopiedAndGivenAUnit(t *testing.T) {
	m, ran := newMachine(t, "/home/me/go/bin/postern")
	if err := m.Install(t.Context(), Reach{}); err != nil {
		t.Fatal(err)
	}
	if want := []string{"useradd --system", "systemctl daemon-reload", "systemctl enable", "systemctl reset-failed", "systemctl restart"}; !slices.Equal(*ran, want) {
		t.Errorf("ran %q", *ran)
	}
	if unit := m.text(unitFile); m.text(copiedBinary) != "/home/me/go/bin/postern" || !strings.Contains(unit, "ExecStart="+copiedBinary+" serve") || strings.Contains(unit, packagedBinary) {
		t.Errorf("got:\n%s", unit)
	}
	if replaced, err := m.Replaces(Reach{}); replaced != nil || err != nil {
		t.Errorf("a second run replaces %q, %v", replaced, err)
	}
	if err := os.WriteFile(m.Root+unitFile, []byte("edited"), 0o600); err != nil {
		t.Fatal(err)
	}
	if replaced, _ := m.Replaces(Reach{}); !slices.Equal(replaced, []string{unitFile}) {
		t.Errorf("after an edit, a run replaces %q", replaced)
	}
}

func TestThePackagesUnitIsOpenedOnlyForThePathsInUse(t *testing.T) {
	m, _ := newMachine(t, packagedBinary, packagedUnit, unitFile)
	reach := Reach{Read: []string{"/home/me/my app", "/opt/node", "/homework"}, Write: []string{"/srv/100%", "/tmp/out", DataDir + "/homes/a"}}
	if err := m.Install(t.Context(), reach); err != nil {
		t.Fatal(err)
	}
	_, got, _ := strings.Cut(m.text(dropInFile), "[Service]\n")
	want := `BindPaths="-/tmp/out"` + "\n" + `BindReadOnlyPaths="-/home/me/my app"` + "\nProtectHome=tmpfs\n" + `ReadWritePaths="-/srv/100%%"` + "\n"
	if got != want || m.text(unitFile)+m.text(copiedBinary) != "" {
		t.Errorf("got:\n%s", got)
	}
	if err := m.Install(t.Context(), Reach{}); err != nil || m.text(dropInFile) != "" {
		t.Errorf("paths that are no longer used stay open: %v", err)
	}
	if _, err := m.Replaces(Reach{Write: []string{"/srv/a\nUser=root"}}); err == nil {
		t.Error("a path could add a line to the unit")
	}
}

func TestTheUnitHasTheseNames(t *testing.T) {
	for _, line := range []string{"User=" + User, "ExecStart=" + packagedBinary + " serve --config " + ConfigFile, "StateDirectory=" + filepath.Base(DataDir)} {
		if !strings.Contains(examples.Unit, "\n"+line+"\n") {
			t.Errorf("the unit lacks %s", line)
		}
	}
}

func TestABinaryBuiltUnderUsrIsCopiedToo(t *testing.T) {
	m, _ := newMachine(t, "/usr/local/src/my 100%/postern")
	if err := m.Install(t.Context(), Reach{}); err != nil {
		t.Fatal(err)
	}
	if unit := m.text(unitFile); m.text(copiedBinary) == "" || !strings.Contains(unit, "ExecStart="+copiedBinary+" serve") {
		t.Errorf("got:\n%s", unit)
	}
}
