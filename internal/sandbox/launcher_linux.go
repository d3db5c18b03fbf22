package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The launcher is this binary, started under launcherName with two more descriptors.
const (
	launcherName = "postern-sandbox"
	// controlFD brings the order. The launcher answers with a byte that carries descriptors, or with an error, or both.
	controlFD = 3
	rulesetFD = 4
)

// init, and not main, so that any program which starts children can be their launcher.
func init() {
	if len(os.Args) != 1 || os.Args[0] != launcherName {
		return
	}
	runtime.LockOSThread() // each restriction holds for one thread, the one that calls exec
	control := os.NewFile(controlFD, "control")
	if err := launch(control); err != nil {
		fmt.Fprint(control, err)
	}
	os.Exit(1)
}

func launch(control *os.File) error {
	var o order
	if err := gob.NewDecoder(control).Decode(&o); err != nil {
		return err
	}
	forPostern, err := confineSelf(&o)
	if err != nil {
		return cannotConfine(err)
	}
	if err := unix.Sendmsg(controlFD, []byte{0}, unix.UnixRights(forPostern...), nil, 0); err != nil {
		return err
	}
	if o.Program == "" {
		_, err := io.Copy(io.Discard, control)
		return err
	}
	return CannotStart(&os.PathError{Op: "exec", Path: o.Program, Err: syscall.Exec(o.Program, o.Args, o.Env)})
}

// confineSelf returns the forwarded ports' listeners, then the proxy's, then the broker's root folder and listener.
func confineSelf(o *order) (forPostern []int, err error) {
	if o.Proxy {
		var port int
		if forPostern, port, err = listenOnLoopback(append(o.Forward, 0)); err != nil {
			return nil, fmt.Errorf("its own network cannot be set up: %w", err)
		}
		o.Env = throughProxy(o.Env, fmt.Sprint("127.0.0.1:", port))
	}
	if o.Cover != "" {
		if err := cover(o); err != nil {
			return nil, fmt.Errorf("data_dir cannot be covered: %w", err)
		}
	}
	// Postern may itself have inherited descriptors.
	if err := unix.CloseRange(controlFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("close_range", err)
	}
	if err := dropPrivileges(); err != nil {
		return nil, fmt.Errorf("its privileges cannot be dropped: %w", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rulesetFD, 0, 0); errno != 0 {
		return nil, os.NewSyscallError("landlock_restrict_self", errno)
	}
	program := unix.SockFprog{Len: uint16(len(o.Filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&o.Filter[0]))}
	if !o.Broker {
		// A service's own filter may allow prctl and not seccomp.
		_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)))
		if errno != 0 {
			return nil, os.NewSyscallError("seccomp", errno)
		}
		return forPostern, nil
	}
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var errno unix.Errno
	// From Linux 5.19, a signal cannot interrupt a call that the broker has begun, which would then be made twice.
	for _, wait := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		var listener uintptr
		listener, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|wait, uintptr(unsafe.Pointer(&program)))
		if errno == 0 {
			return append(forPostern, root, int(listener)), nil
		}
	}
	return nil, os.NewSyscallError("seccomp", errno)
}

// dropPrivileges leaves root only its right to other users' files, within the grants.
func dropPrivileges() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, kept [2]unix.CapUserData
	err := errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
		unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0), // as it will be after exec, for the probe
		unix.Capget(&header, &held[0]),
	)
	if os.Geteuid() == 0 {
		kept[0].Permitted = held[0].Permitted & (1 << unix.CAP_DAC_OVERRIDE)
		kept[0].Effective = kept[0].Permitted
	}
	// A service may be forbidden capset. For any user but root, exec then drops them.
	if refused := unix.Capset(&header, &kept[0]); os.Geteuid() == 0 {
		return errors.Join(err, refused)
	}
	return err
}
