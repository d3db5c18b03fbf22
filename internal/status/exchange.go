package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A command asks by making an empty file in a folder of data_dir, and the server renames its report over that.
// So only an administrator can ask, the store need not work, and there is no socket to guard.
// The server holds a lock on the folder, which the kernel lets go however the server ends.
const (
	folderName = "status"
	question   = ".ask"
	lookEvery  = 250 * time.Millisecond
	giveUp     = patience + 10*time.Second
)

// Desk is the server's side.
type Desk struct{ folder *os.File }

// OpenDesk marks a data directory as having a running server. Only one server may use the directory.
func OpenDesk(dataDir string) (*Desk, error) {
	path := filepath.Join(dataDir, folderName)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// A command holds the lock only for a moment.
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		folder.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return &Desk{folder}, nil
}

// Serve answers commands until ctx ends, and closes the desk.
func (d *Desk) Serve(ctx context.Context, gather func(context.Context) Report) {
	defer d.folder.Close()
	for looks := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-looks:
		}
		var report []byte
		for _, path := range d.unanswered() {
			if report == nil {
				report, _ = json.Marshal(gather(ctx)) // it has only text, numbers and lists
			}
			// A command that gets no answer says so.
			if draft := filepath.Join(d.folder.Name(), "answer"); os.WriteFile(draft, report, 0o600) == nil {
				_ = os.Rename(draft, path)
			}
		}
	}
}

// unanswered also clears away what commands left when they were interrupted.
func (d *Desk) unanswered() (paths []string) {
	entries, _ := os.ReadDir(d.folder.Name())
	for _, entry := range entries {
		path := filepath.Join(d.folder.Name(), entry.Name())
		switch info, err := entry.Info(); {
		case err != nil || !strings.HasSuffix(path, question):
		case time.Since(info.ModTime()) > 2*giveUp:
			os.Remove(path)
		case info.Size() == 0:
			paths = append(paths, path)
		}
	}
	return paths
}

// Ask gets the report of the server that uses a data directory. It fails only if it cannot tell whether one runs.
func Ask(ctx context.Context, dataDir string) (Report, error) {
	folder := filepath.Join(dataDir, folderName)
	running, err := isRunning(folder)
	if errors.Is(err, fs.ErrPermission) {
		return Report{}, fmt.Errorf("%s is closed to this user; run the command as the user that Postern runs as", dataDir)
	} else if err != nil {
		return Report{}, err
	}
	trouble := func(running bool, text string) Report {
		return Report{Running: running, Lines: []Line{{Name: "server", Text: text}}, Upstreams: []Upstream{}}
	}
	if !running {
		return trouble(false, "not running: no server uses "+dataDir+"; under systemd, `journalctl -u postern` says why"), nil
	}
	report, err := exchange(ctx, folder)
	if err != nil {
		running, _ = isRunning(folder)
		report = trouble(running, "it gave no report: "+err.Error())
	}
	return report, nil
}

// Running reports whether a server uses a data directory.
func Running(dataDir string) bool {
	running, _ := isRunning(filepath.Join(dataDir, folderName))
	return running
}

func isRunning(path string) (bool, error) {
	folder, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer folder.Close()
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

func exchange(ctx context.Context, folder string) (report Report, err error) {
	file, err := os.CreateTemp(folder, "*"+question)
	if err != nil {
		return report, err
	}
	file.Close()
	defer os.Remove(file.Name())
	ctx, cancel := context.WithTimeout(ctx, giveUp)
	defer cancel()
	for looks := time.Tick(lookEvery / 5); ; {
		if answer, err := os.ReadFile(file.Name()); err != nil {
			return report, err
		} else if len(answer) > 0 {
			err = json.Unmarshal(answer, &report)
			return report, err
		}
		if running, _ := isRunning(folder); !running {
			return report, errors.New("it has stopped")
		}
		select {
		case <-ctx.Done():
			return report, fmt.Errorf("it is stuck or its disk is full, since %v went by", giveUp)
		case <-looks:
		}
	}
}
