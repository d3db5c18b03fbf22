package mcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

const (
	exitWait       = 2 * time.Second // after closing stdin, and again after SIGTERM
	maxStderrBytes = 64 << 10        // in one line
)

// child starts a stdio server.
type child struct{ options Options }

func newChild(options Options) child { return child{options} }

func (c child) start() (*process, error) {
	command := exec.Command(c.options.Command[0], c.options.Command[1:]...)
	command.Dir = c.options.Dir
	// Postern's own environment holds its secrets.
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, c.options.Env...)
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
	go c.logStderr(ours[2])

	return &process{in: ours[0], out: ours[1], stop: sync.OnceValue(func() error {
		ours[0].Close()
		for _, force := range []bool{false, true} {
			select {
			case <-exited:
			case <-time.After(exitWait):
				signalGroup(command.Process, force)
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
			signalGroup(command.Process, true)
			close(exited)
		}
	}()
	return exited, <-started
}

func closeAll(files [3]*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (c child) logStderr(stderr io.ReadCloser) {
	defer stderr.Close()
	lines := bufio.NewReaderSize(stderr, maxStderrBytes)
	var text stderrText
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			// A secret that was cut in two could not be masked.
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			line = []byte("(a line of over 64 KiB was left out)")
		}
		if entry := text.add(string(line)); entry != "" {
			c.options.Log.Info("upstream stderr", "text", c.options.Mask(entry))
		}
		if err != nil {
			return
		}
	}
}
