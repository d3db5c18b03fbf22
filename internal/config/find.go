package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SystemDir has the configuration of the machine's own service. The variable is systemd's name for it.
func SystemDir() string { return cmp.Or(os.Getenv("CONFIGURATION_DIRECTORY"), "/etc/postern") }

// Find returns the configuration for a command that was given none, or "". It is the working directory's
// or else the machine's, unless a server without a file keeps its data in the working directory.
func Find() string {
	// After sudo -u, the working directory may be closed.
	if _, err := os.Lstat(DefaultFile); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return DefaultFile
	}
	if _, err := os.Lstat(DefaultDataDir); err == nil {
		return ""
	}
	system := filepath.Join(SystemDir(), DefaultFile)
	if _, err := os.Lstat(system); err != nil {
		return ""
	}
	return system
}
