// Package stdio runs an MCP server as a child process, and ends it as
// https://modelcontextprotocol.io/specification/2025-11-25/basic/lifecycle#stdio asks.
package stdio

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// exitWait is how long a child gets after its stdin is closed, and again after SIGTERM.
const exitWait = 2 * time.Second

// Command says how to start a server.
type Command struct {
	Args []string
	Env  []string // NAME=value
	Dir  string
	// Log takes what the server writes to stderr, after Mask has hidden the secrets in it.
	Log  *slog.Logger
	Mask func(string) string
}

// Process is a running server that reads and writes one message a line.
type Process struct {
	In  io.WriteCloser
	Out io.ReadCloser
	// Stop ends it, waits, and says how it ended.
	Stop func() error
}

// Start starts the server in a process group of its own.
func (c Command) Start() (*Process, error) {
	command := exec.Command(c.Args[0], c.Args[1:]...)
	command.Dir = c.Dir
	// Postern's own environment holds its secrets.
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, c.Env...)
	command.SysProcAttr = ownProcessGroup()

	// Pipes of our own, because exec closes its pipes at exit, with the last answer perhaps unread.
	var ours, theirs [3]*os.File
	for i := range ours {
		var err error
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			closeAll(ours)
			closeAll(theirs)
			return nil, err
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	command.Stdin, command.Stdout, command.Stderr = theirs[0], theirs[1], theirs[2]
	exited, err := run(command)
	closeAll(theirs)
	if err != nil {
		closeAll(ours)
		return nil, fmt.Errorf("it cannot be started (%w). Check its command", err)
	}
	stdout, stderr := &output{pipe: ours[1]}, &output{pipe: ours[2]}
	go c.logStderr(stderr)
	go func() {
		<-exited
		stdout.childEnded()
		stderr.childEnded()
	}()

	return &Process{In: ours[0], Out: stdout, Stop: sync.OnceValue(func() error {
		ours[0].Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			select {
			case <-exited:
			case <-time.After(exitWait):
				signalGroup(command.Process, signal)
			}
		}
		<-exited
		return fmt.Errorf("its process ended (%s). Postern's log has what it wrote to stderr", command.ProcessState)
	})}, nil
}

// run starts a command, and returns a channel that is closed once its whole process group is gone.
func run(command *exec.Cmd) (exited chan struct{}, err error) {
	started := make(chan error)
	exited = make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			_ = command.Wait() // ProcessState has the outcome
			signalGroup(command.Process, syscall.SIGKILL)
			close(exited)
		}
	}()
	return exited, <-started
}

// signalGroup reaches what the child started too, as npx starts the real server.
func signalGroup(leader *os.Process, signal syscall.Signal) {
	_ = syscall.Kill(-leader.Pid, signal) // the group may be gone already
}

func closeAll(files [3]*os.File) {
	for _, file := range files {
		file.Close()
	}
}
