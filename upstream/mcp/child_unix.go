//go:build unix

package mcp

import (
	"os"
	"syscall"
)

// signalGroup reaches what the child started too, as npx starts the real server.
func signalGroup(leader *os.Process, force bool) {
	signal := syscall.SIGTERM
	if force {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-leader.Pid, signal) // the group may be gone already
}
