package sandbox

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// maxTempPath leaves room in a socket's address, 108 bytes, for what Chromium adds.
const maxTempPath = 60

// Prepare makes the child's folders and its command. The caller closes the launch.
func (s *Sandbox) Prepare(log *slog.Logger) (*Launch, error) {
	program, err := s.program()
	if err != nil {
		return nil, CannotStart(err)
	}
	l := &Launch{Started: func() error { return nil }, Report: Report{Off: true}}
	if s.Off {
		l.Cmd = &exec.Cmd{Path: program, Args: s.Args, Dir: s.Dir, Env: s.environment("HOME=" + os.Getenv("HOME")), SysProcAttr: &syscall.SysProcAttr{}}
	} else if err := s.prepareConfined(l, program, log); err != nil {
		l.Close()
		return nil, err
	}
	s.started.Store(l)
	l.atClose(func() { s.started.CompareAndSwap(l, nil) })
	return l, nil
}

func (s *Sandbox) prepareConfined(l *Launch, program string, log *slog.Logger) error {
	k, err := s.kernel()
	if err != nil {
		return err
	}
	temp, err := s.makeFolders(l)
	if err != nil {
		return fmt.Errorf("its HOME cannot be made: %w", err)
	}
	granted, err := s.plan()
	if err != nil {
		return err
	}
	l.granted, l.Report = granted, s.report(granted, k)
	private := []string{"HOME=" + s.Home, "TMPDIR=" + temp}
	// Python looks for what `pip install --user` put there under HOME.
	if base := filepath.Dir(filepath.Dir(program)); filepath.Base(base) == ".local" {
		private = append(private, "PYTHONUSERBASE="+base)
	}
	o := order{Program: program, Args: s.Args, Env: s.environment(private...), Home: s.Home, Dir: s.Dir}
	if k.mounts {
		o.Cover = s.DataDir
	}
	return s.confine(l, k, granted, o, log)
}

// makeFolders makes HOME, and in it a temporary folder for this start.
func (s *Sandbox) makeFolders(l *Launch) (string, error) {
	if err := os.MkdirAll(s.Home, 0o700); err != nil {
		return "", err
	}
	temp, err := os.MkdirTemp(s.Home, ".tmp")
	if err != nil {
		return "", err
	}
	l.atClose(func() { os.RemoveAll(temp) })
	if len(temp) <= maxTempPath {
		return temp, nil
	}
	short := filepath.Join("/tmp", "postern"+filepath.Base(temp))
	if os.Symlink(temp, short) != nil {
		return temp, nil //nolint:nilerr // only a program that puts a socket there needs the short name
	}
	l.atClose(func() { os.Remove(short) })
	return short, nil
}

// order is what the launcher is to do.
type order struct {
	Program   string // none for a probe, which only waits
	Args, Env []string
	Filter    []instruction
	Broker    bool
	// Cover is a folder to mount an empty one over, in the launcher's own view. Only Home shows through.
	Cover, Home, Dir string
	// Proxy asks for a listener for the proxy, in the launcher's own network, and Forward for one at each port.
	Proxy   bool
	Forward []uint16
}

// instruction is struct sock_filter.
type instruction struct {
	Code        uint16
	True, False uint8
	K           uint32
}
