package broker

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is one system call, for which a thread of the child waits.
type call struct {
	*broker
	notification
}

// pathArg is a path as a system call takes it.
type pathArg struct {
	dirFD   int32
	address uint64
}

func (c *call) int(i int) int { return int(int32(c.args[i])) }

// at takes a descriptor and a path from argument i on.
func (c *call) at(i int) pathArg { return pathArg{int32(c.args[i]), c.args[i+1]} }

// cwd takes a path from argument i.
func (c *call) cwd(i int) pathArg { return pathArg{unix.AT_FDCWD, c.args[i]} }

// read copies from the child's memory, and stops early at a page that is not there.
func (c *call) read(address uint64, size int) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	data := make([]byte, size)
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(size)
	n, err := unix.ProcessVMReadv(int(c.pid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err == nil {
		// If the call still waits, the pid was still the child's.
		err = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	}
	return data[:max(n, 0)], err
}

func (c *call) string(address uint64) (string, error) {
	for _, size := range []int{256, unix.PathMax} {
		data, err := c.read(address, size)
		if text, _, ended := bytes.Cut(data, []byte{0}); ended || err != nil {
			return string(text), err
		}
	}
	return "", unix.ENAMETOOLONG
}

// descriptor is the link in /proc to one of the child's descriptors.
func (c *call) descriptor(fd int32) string {
	if fd == unix.AT_FDCWD {
		return fmt.Sprintf("/proc/%d/cwd", c.pid)
	}
	return fmt.Sprintf("/proc/%d/fd/%d", c.pid, fd)
}

// status reads a number from the thread's /proc/PID/status.
func (c *call) status(field string, base int) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseInt(value, base, 32)
	return int(number), err
}

// creationMode applies the child's umask.
func (c *call) creationMode(mode uint64) uint32 {
	umask, err := c.status("Umask", 8)
	if err != nil {
		umask = 0o077
	}
	return uint32(mode) & 0o7777 &^ uint32(umask)
}

// name gives a path argument as [grants.Set] wants it. Its last part need not exist.
func (c *call) name(arg pathArg, follow bool) (string, error) {
	path, err := c.string(arg.address)
	if err != nil {
		return "", err
	}
	return c.resolve(arg.dirFD, path, follow)
}

func (c *call) resolve(dirFD int32, path string, follow bool) (string, error) {
	if path == "" {
		return "", unix.ENOENT
	}
	if !filepath.IsAbs(path) {
		base, err := os.Readlink(c.descriptor(dirFD))
		if err != nil || !filepath.IsAbs(base) {
			return "", unix.EBADF
		}
		path = base + "/" + path
	}
	folder, last := filepath.Split(strings.TrimRight(path, "/"))
	if last == "" || last == "." || last == ".." {
		return realPath(path)
	}
	if follow {
		if name, err := realPath(path); !errors.Is(err, unix.ENOENT) {
			return name, err
		}
	}
	folder, err := realPath(folder)
	return filepath.Join(folder, last), err
}

// realPath refuses the links in /proc, since /proc/self is Postern here.
func realPath(path string) (string, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return os.Readlink(ownDescriptor(fd))
}

func ownDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openExactly takes a handle on what has a name now, and fails if a link has come into the path since it was judged.
func openExactly(name string) (int, error) {
	return openExactlyAt(unix.AT_FDCWD, name, unix.O_PATH, 0)
}

func openExactlyAt(folder int, name string, flags int, mode uint32) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(folder, name, &how)
	if err != nil {
		return -1, err
	}
	// A procfs may be mounted inside a grant, and would show Postern's own memory.
	var system unix.Statfs_t
	if err := unix.Fstatfs(fd, &system); err != nil || system.Type == unix.PROC_SUPER_MAGIC {
		unix.Close(fd)
		return -1, unix.EACCES
	}
	return fd, nil
}
