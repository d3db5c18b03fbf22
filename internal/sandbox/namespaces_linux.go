package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaces are those that an order needs. Any user but root gets them by way of a user namespace.
func (o *order) namespaces() *syscall.SysProcAttr {
	attributes := new(syscall.SysProcAttr)
	if o.Proxy {
		attributes.Cloneflags |= unix.CLONE_NEWNET
	}
	if o.Cover != "" {
		attributes.Cloneflags |= unix.CLONE_NEWNS
	}
	if user, group := os.Geteuid(), os.Getegid(); attributes.Cloneflags != 0 && user != 0 {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: user, HostID: user, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: group, HostID: group, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	return attributes
}

// cover hides even the names, sizes and times of the files in data_dir, which Landlock does not.
func cover(o *order) error {
	// This comes first, so that no mount can spread to the rest of the machine.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	home, err := os.Open(o.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Mount("tmpfs", o.Cover, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700,size=4k"); err != nil {
		return err
	}
	if err := os.MkdirAll(o.Home, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(fmt.Sprint("/proc/self/fd/", home.Fd()), o.Home, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	// A working directory inside data_dir would still show what is under the cover.
	if os.Chdir(o.Dir) != nil {
		return os.Chdir(o.Home)
	}
	return nil
}

// listenOnLoopback brings up a new network's loopback, and returns a listener for each port, and the last one's port.
func listenOnLoopback(ports []uint16) (listeners []int, lastPort int, err error) {
	for _, port := range ports {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, 0, err
		}
		loopback, _ := unix.NewIfreq("lo") // the name is short enough
		loopback.SetUint16(unix.IFF_UP)
		if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback); err != nil {
			return nil, 0, err
		}
		if err := errors.Join(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)}), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
			return nil, 0, err
		}
		address, err := unix.Getsockname(fd)
		if err != nil {
			return nil, 0, err
		}
		listeners, lastPort = append(listeners, fd), address.(*unix.SockaddrInet4).Port
	}
	return listeners, lastPort, nil
}
