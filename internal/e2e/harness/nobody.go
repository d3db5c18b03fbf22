package harness

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

const nobody = 65534

// NeedUnprivileged is [Missing] unless an Unprivileged server can read the path.
func NeedUnprivileged(t testing.TB, path string) {
	t.Helper()
	test := exec.Command("test", "-r", path)
	if test.SysProcAttr = asNobody(); os.Geteuid() == 0 && test.Run() != nil {
		Missing(t, "only root can read "+path)
	}
}

func asNobody() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

// runAsNobody gives that user the server's folder, and a way to it and to the binary.
func (s *Server) runAsNobody(command *exec.Cmd) {
	s.t.Helper()
	command.SysProcAttr = asNobody()
	err := errors.Join(os.Chmod(binDir, 0o755), os.Chmod(command.Path, 0o755), os.Chmod(filepath.Dir(s.Dir), 0o755))
	if err == nil && !s.Running() {
		err = filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, nobody, nobody))
		})
	}
	if err != nil {
		s.t.Fatal(err)
	}
}
