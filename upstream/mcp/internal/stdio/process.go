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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/sandbox"
)

// exitWait is how long a child gets after its stdin is closed, and again after SIGTERM.
const exitWait = 2 * time.Second

// Command says how to start a server.
type Command struct {
	Sandbox *sandbox.Sandbox
	// Log takes what the server writes to stderr, after Mask has hidden the secrets in it.
	Log  *slog.Logger
	Mask func(string) string
	// Chatter outlasts one run of the server, so that a restart gives it no new allowance.
	Chatter *Chatter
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
	launch, err := c.Sandbox.Prepare(c.Log)
	if err != nil {
		return nil, err
	}
	command := launch.Cmd
	ownProcessGroup(command.SysProcAttr)
	ours, exited, err := runWithPipes(command)
	if err != nil {
		launch.Close()
		return nil, sandbox.CannotStart(err)
	}
	stdout, stderr := &output{pipe: ours[1]}, &output{pipe: ours[2]}
	go c.logStderr(stderr)
	// A child that ends at once must not close the launch under Started.
	startErr := launch.Started()
	var terminated atomic.Bool
	cleanedUp := make(chan struct{})
	go func() {
		defer close(cleanedUp)
		<-exited
		stdout.childEnded()
		stderr.childEnded()
		launch.Close()
		if !command.ProcessState.Success() && !launch.Report.Off && !terminated.Load() {
			c.Log.Warn("a confined child failed; if it was denied a path or a host, grant that under its sandbox key", launch.Report.LogAttrs()...)
		}
	}()
	stop := sync.OnceValue(func() error {
		ours[0].Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			select {
			case <-exited:
			case <-time.After(exitWait):
				terminated.Store(true)
				signalGroup(command.Process, signal)
			}
		}
		<-cleanedUp
		return fmt.Errorf("its process ended (%s). Postern's log has what it wrote to stderr", command.ProcessState)
	})
	if startErr != nil {
		_ = stop()
		stdout.Close()
		return nil, startErr
	}
	if !launch.Report.Off {
		c.Log.Info("child started in its sandbox", launch.Report.LogAttrs()...)
	}
	return &Process{In: ours[0], Out: stdout, Stop: stop}, nil
}

// runWithPipes makes pipes of its own, because exec closes its pipes at exit, with the last answer perhaps unread.
func runWithPipes(command *exec.Cmd) (ours [3]*os.File, exited chan struct{}, err error) {
	var theirs [3]*os.File
	for i := 0; i < len(ours) && err == nil; i++ {
		ours[i], theirs[i], err = os.Pipe()
	}
	if err == nil {
		ours[0], theirs[0] = theirs[0], ours[0]
		command.Stdin, command.Stdout, command.Stderr = theirs[0], theirs[1], theirs[2]
		exited, err = run(command)
	}
	closeAll(theirs)
	if err != nil {
		closeAll(ours)
	}
	return ours, exited, err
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
