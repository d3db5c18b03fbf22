package broker

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// Landlock does not see the calls in this file, so none may be left to the kernel.

func (c *call) chmod(arg pathArg, mode uint64, flags int) error {
	return c.alter(arg, flags, func(file string) error { return unix.Chmod(file, uint32(mode)&0o7777) })
}

func (c *call) chown(arg pathArg, user, group, flags int) error {
	return c.alter(arg, flags, func(file string) error { return unix.Chown(file, user, group) })
}

func (c *call) truncate(arg pathArg, length int64) error {
	return c.alter(arg, 0, func(file string) error { return unix.Truncate(file, length) })
}

func (c *call) setTimes(arg pathArg, address uint64, flags int) error {
	var times []unix.Timespec
	if address != 0 {
		times = make([]unix.Timespec, 2)
		data, _ := c.read(address, binary.Size(times)) // a failure leaves it too short
		if _, err := binary.Decode(data, binary.NativeEndian, times); err != nil {
			return unix.EFAULT
		}
	}
	return c.alter(arg, flags, func(file string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0) })
}

// alter runs a call on a file that the child may write, by a path that cannot come to mean another.
func (c *call) alter(arg pathArg, flags int, do func(file string) error) error {
	fd, err := c.target(arg, flags)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return do(ownDescriptor(fd))
}

func (c *call) target(arg pathArg, flags int) (fd int, err error) {
	if arg.address == 0 {
		return c.openDescriptor(arg.dirFD)
	}
	path, err := c.string(arg.address)
	if err != nil {
		return -1, err
	}
	if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.openDescriptor(arg.dirFD)
	}
	// This is how glibc changes a mode without following a link.
	if rest, found := strings.CutPrefix(path, "/proc/self/fd/"); found {
		if number, err := strconv.ParseUint(rest, 10, 31); err == nil {
			return c.openDescriptor(int32(number))
		}
	}
	name, err := c.resolve(arg.dirFD, path, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	if err != nil {
		return -1, err
	}
	return c.openWritable(name)
}

func (c *call) openDescriptor(theirs int32) (int, error) {
	fd, err := unix.Open(c.descriptor(theirs), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, unix.EBADF
	}
	// A pipe, a socket or a temporary file has no name to judge, and is the child's own.
	var stat unix.Stat_t
	name, err := os.Readlink(ownDescriptor(fd))
	if err == nil && (!filepath.IsAbs(name) || unix.Fstat(fd, &stat) == nil && stat.Nlink == 0) {
		return fd, nil
	}
	unix.Close(fd)
	return c.openWritable(name)
}

func (c *call) openWritable(name string) (int, error) {
	if name == os.DevNull || !c.grants.Allows(name, grants.Write) {
		return -1, unix.EACCES
	}
	return openExactly(name)
}
