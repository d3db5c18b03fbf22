package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/broker"
	"github.com/postern-mcp/postern/internal/sandbox/egress"
	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

const launchTimeout = time.Minute

func (s *Sandbox) confine(l *Launch, k kernel, granted *grants.Set, o order, log *slog.Logger) error {
	// Chromium's own sandbox writes its user map in /proc.
	o.Filter = filter(k, s.Network.None, granted.Allows("/proc/self", grants.Write))
	o.Broker, o.Proxy, o.Forward = k.broker, s.Network.Hosts != nil, s.Network.Hosts.Forwarded()
	launcher, err := newLauncher(k.abi, granted.Whole(), o)
	if err != nil {
		return cannotConfine(err)
	}
	l.atClose(launcher.close)
	l.Cmd = launcher.cmd
	l.Cmd.Dir = s.Dir

	life, end := context.WithCancel(context.Background())
	l.atClose(end)
	l.Started = func() error {
		files, err := launcher.confined()
		if err != nil {
			return err
		}
		if o.Broker {
			root, listener := files[len(files)-2], files[len(files)-1]
			files = files[:len(files)-2]
			go func() {
				if err := broker.Serve(life, listener, root, granted); err != nil {
					log.Error("the sandbox can no longer open files for the child", "error", err)
				}
			}()
		}
		proxy := &egress.Proxy{Hosts: s.Network.Hosts, Log: log, Outer: httpproxy.FromEnvironment().ProxyFunc()}
		for i, file := range files {
			listener, failure := net.FileListener(file)
			file.Close()
			switch {
			case failure != nil:
				err = failure
			case i < len(o.Forward):
				go proxy.Forward(life, listener, o.Forward[i])
			default:
				go proxy.Serve(life, listener)
			}
		}
		return errors.Join(err, launcher.failure(nil))
	}
	return nil
}

// launcher is Postern's side of one.
type launcher struct {
	cmd     *exec.Cmd
	order   order
	control *net.UnixConn
}

func newLauncher(abi int, granted []grants.Grant, o order) (*launcher, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer ours.Close()
	// The child's variables come with the order, so that none can act on the launcher while it is unconfined.
	l := &launcher{order: o, cmd: &exec.Cmd{Path: "/proc/self/exe", Args: []string{launcherName}, Env: []string{}, SysProcAttr: o.namespaces()}}
	ruleset, rulesetErr := newRuleset(abi, granted)
	l.cmd.ExtraFiles = []*os.File{theirs, ruleset}
	conn, err := net.FileConn(ours)
	l.control, _ = conn.(*net.UnixConn)
	if err := errors.Join(rulesetErr, err); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *launcher) closeTheirs() {
	for _, file := range l.cmd.ExtraFiles {
		file.Close()
	}
}

func (l *launcher) close() {
	l.closeTheirs()
	if l.control != nil {
		l.control.Close()
	}
}

// confined gives a launcher that has started its order, and returns the descriptors of [confineSelf].
func (l *launcher) confined() ([]*os.File, error) {
	l.closeTheirs()
	if err := errors.Join(l.control.SetDeadline(time.Now().Add(launchTimeout)), gob.NewEncoder(l.control).Encode(l.order)); err != nil {
		return nil, cannotConfine(err)
	}
	first, rights := []byte{1}, make([]byte, unix.CmsgSpace(4*(len(l.order.Forward)+3)))
	_, size, flags, _, err := l.control.ReadMsgUnix(first, rights)
	if err != nil || flags&unix.MSG_CTRUNC != 0 {
		return nil, cannotConfine(errors.Join(errors.New("its launcher did not answer"), err))
	}
	if first[0] != 0 {
		return nil, l.failure(first)
	}
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(rights[:size]) // the kernel wrote them
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "listener"))
		}
	}
	return files, nil
}

// failure reads the launcher's error. There is none if exec has closed its end.
func (l *launcher) failure(begun []byte) error {
	rest, err := io.ReadAll(l.control)
	if text := string(begun) + string(rest); text != "" {
		return errors.New(text)
	}
	return err
}
