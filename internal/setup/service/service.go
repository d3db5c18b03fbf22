// Package service installs Postern as a systemd service, for `postern init --system`.
package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/postern-mcp/postern/examples"
	"github.com/postern-mcp/postern/internal/config"
)

// As examples/postern.service has them.
const (
	User       = "postern"
	ConfigFile = "/etc/postern/" + config.DefaultFile
	DataDir    = "/var/lib/postern"

	unitName       = "postern.service"
	packagedBinary = "/usr/bin/postern"
)

const (
	unitFile     = "/etc/systemd/system/" + unitName
	dropInFile   = unitFile + ".d/init.conf"
	packagedUnit = "/usr/lib/systemd/system/" + unitName
	copiedBinary = "/usr/local/bin/postern"
)

// Machine is where the service is installed.
type Machine struct {
	Root    string // put before every path
	Program string // the running binary
	Run     func(ctx context.Context, command ...string) (output string, err error)
	Lookup  func(name string) (*user.User, error)
}

// Local is this machine, if the service can be installed here.
func Local() (*Machine, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, errors.New("--system needs systemd, which does not run here; leave it out, and start `postern serve` in another way")
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("--system makes a user and a service; run it as root, with sudo")
	}
	program, err := os.Executable()
	return &Machine{Program: program, Run: run, Lookup: user.Lookup}, err
}

func run(ctx context.Context, command ...string) (string, error) {
	output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput()
	if output = bytes.TrimSpace(output); err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return string(output), err
}

type file struct {
	name    string
	content []byte // empty if there should be no such file
	mode    fs.FileMode
}

// files is what the service needs that no package has installed.
func (m *Machine) files(reach Reach) ([]file, error) {
	var files []file
	program := m.Program
	// The unit hides /home and /tmp, and a binary that its builder could replace would have the service's secrets.
	if program != m.Root+packagedBinary && program != m.Root+copiedBinary {
		content, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		program = copiedBinary
		files = append(files, file{program, content, 0o755})
	}
	program = strings.TrimPrefix(program, m.Root)
	unit := strings.ReplaceAll(examples.Unit, packagedBinary, program)
	if _, err := os.Stat(m.Root + packagedUnit); err == nil && program == packagedBinary {
		unit = "" // an earlier one would hide the package's
	}
	dropIn, err := reach.dropIn()
	return append(files, file{unitFile, []byte(unit), 0o644}, file{dropInFile, []byte(dropIn), 0o644}), err
}

// Replaces lists what [Machine.Install] would overwrite.
func (m *Machine) Replaces(reach Reach) (names []string, err error) {
	files, err := m.files(reach)
	for _, f := range files {
		if old, err := os.ReadFile(m.Root + f.name); err == nil && !bytes.Equal(old, f.content) {
			names = append(names, f.name)
		}
	}
	return names, err
}

// Install makes the user, the folders and the unit, and starts or restarts the service. The configuration is already there.
func (m *Machine) Install(ctx context.Context, reach Reach) error {
	if _, err := m.Lookup(User); err != nil {
		if _, err := m.Run(ctx, "useradd", "--system", "--user-group", "--home-dir", DataDir, "--no-create-home", "--shell", "/usr/sbin/nologin", User); err != nil {
			return err
		}
	}
	uid, gid, err := m.ids()
	if err != nil {
		return err
	}
	// The service may read its configuration, and only root may change it. systemd makes DataDir.
	dir := m.Root + filepath.Dir(ConfigFile)
	err = errors.Join(
		os.Chown(dir, -1, gid), os.Chmod(dir, 0o750), os.Chmod(m.Root+ConfigFile, 0o644),
		os.Chown(filepath.Join(dir, config.SecretsFile), uid, gid),
	)
	if err != nil {
		return err
	}
	files, err := m.files(reach)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := m.write(f); err != nil {
			return err
		}
	}
	if _, err := m.Run(ctx, "systemctl", "daemon-reload"); err != nil {
		return err
	}
	if _, err := m.Run(ctx, "systemctl", "enable", unitName); err != nil {
		return err
	}
	// Earlier failures count against the limit on starts. For a unit that has never run, this fails.
	_, _ = m.Run(ctx, "systemctl", "reset-failed", unitName)
	_, err = m.Run(ctx, "systemctl", "restart", unitName)
	return err
}

// write removes the old file first, since a binary that runs cannot be written to.
func (m *Machine) write(f file) error {
	name := m.Root + f.name
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(f.content) == 0 {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, f.content, f.mode), os.Chmod(name, f.mode))
}

// Failure is why the service has stopped since it was started, with the end of its log. It is nil while it has not.
func (m *Machine) Failure(ctx context.Context) error {
	state, err := m.Run(ctx, "systemctl", "show", "--property=SubState", "--value", unitName)
	if err != nil || state == "running" || state == "start" {
		return err
	}
	log, _ := m.Run(ctx, "journalctl", "--unit", unitName, "--lines", "8", "--output", "cat", "--no-pager") // it only adds to the message
	return fmt.Errorf("the service did not start; mend the cause, and run this again. Its log ends:\n%s", log)
}

// BecomeUser gives up root for good, so that the service can use whatever this process goes on to write.
func (m *Machine) BecomeUser() error {
	uid, gid, err := m.ids()
	if err != nil {
		return err
	}
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid))
}

func (m *Machine) ids() (uid, gid int, err error) {
	account, err := m.Lookup(User)
	if err != nil {
		return 0, 0, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return uid, gid, errors.Join(uidErr, gidErr)
}
