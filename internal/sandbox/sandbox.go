// Package sandbox confines a child process, with no privileges and no container engine.
//
// [Sandbox.Prepare] gives a command that runs Postern's own binary as a launcher.
// The launcher confines itself with Landlock and seccomp, and then becomes the
// child. Package grants says which paths the child may use, package broker
// covers what Landlock cannot, and package egress serves a list of hosts.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/postern-mcp/postern/internal/sandbox/egress"
	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// Sandbox is a command, and what it may reach. Its paths are absolute.
type Sandbox struct {
	Args     []string
	Env      []string // NAME=value
	Dir      string
	DirNamed bool // only then is Dir granted

	Off         bool
	Home        string // in a folder that holds only such homes
	DataDir     string // has that folder in it
	Read, Write []string
	Network     Network
	Own         grants.Own

	started atomic.Pointer[Launch]
}

// Network is open unless it is None or has Hosts.
type Network struct {
	None  bool
	Hosts egress.Hosts
}

// Launch is one start of a child.
type Launch struct {
	// Cmd lacks only its standard streams. SysProcAttr may be added to.
	Cmd    *exec.Cmd
	Report Report
	// Started follows a Cmd.Start that succeeded. It returns once the child is confined and running.
	Started func() error

	granted  *grants.Set // nil if the sandbox is off
	cleanUps []func()
}

// Close follows the child's end, or a failure to start it.
func (l *Launch) Close() {
	for _, cleanUp := range slices.Backward(l.cleanUps) {
		cleanUp()
	}
}

func (l *Launch) atClose(cleanUp func()) { l.cleanUps = append(l.cleanUps, cleanUp) }

// program is the command's file, or its bare name with the error.
func (s *Sandbox) program() (string, error) {
	path, err := exec.LookPath(s.Args[0])
	if err != nil {
		return s.Args[0], err
	}
	return filepath.Abs(path)
}

func (s *Sandbox) plan() (*grants.Set, error) {
	program, _ := s.program() // a missing one is for the start to report
	own := s.Own
	if self, err := os.Executable(); err == nil {
		own.ReadOnly = append(slices.Clone(own.ReadOnly), self)
	}
	// The service log and the audit log's copy may be files.
	for _, stream := range []string{"/proc/self/fd/1", "/proc/self/fd/2"} {
		info, err := os.Stat(stream)
		if file, _ := os.Readlink(stream); err == nil && info.Mode().IsRegular() && filepath.IsAbs(file) {
			own.Hidden = append(slices.Clone(own.Hidden), file)
		}
	}
	return grants.Plan(grants.Request{
		Program: program, Args: s.Args[1:], Env: s.Env, Dir: s.Dir, DirNamed: s.DirNamed, Home: s.Home,
		Read: s.Read, Write: s.Write, Extra: inheritedCertificates(), Own: own,
	})
}

// Check finds a grant that cannot be given on any machine.
func (s *Sandbox) Check() error {
	if s.Off {
		return nil
	}
	_, err := s.plan()
	return err
}

// Exposes reports whether the child could use any of these files, which it then must be restarted to lose.
func (s *Sandbox) Exposes(own grants.Own) bool {
	if s.Off {
		return false
	}
	// Links may have changed since the running child's grants were planned.
	if running := s.started.Load(); running != nil && running.granted.Exposes(own) {
		return true
	}
	granted, err := s.plan()
	return err != nil || granted.Exposes(own)
}

// cannotConfine words the refusal to start a child less confined than was asked.
func cannotConfine(cause error) error {
	return fmt.Errorf("it cannot be confined, because %w. To run it unconfined, with all of Postern's rights, set `sandbox: off`", cause)
}

// CannotStart words a failure of the command itself.
func CannotStart(cause error) error {
	return fmt.Errorf("it cannot be started (%w). Check its command", cause)
}
