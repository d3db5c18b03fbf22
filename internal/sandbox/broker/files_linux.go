package broker

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// The calls in this file are ones that Landlock sees. The broker only adds to what it allows.

// openFlags are passed on. openat2 refuses the unknown ones that open ignores.
const openFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_CREAT | unix.O_DIRECT | unix.O_EXCL | unix.O_NOATIME |
	unix.O_NONBLOCK | unix.O_SYNC | unix.O_TMPFILE | unix.O_TRUNC

func (c *call) open(arg pathArg, flags int, mode uint64) error {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	name, err := c.name(arg, flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive)
	access := grants.Read
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 {
		access = grants.Write
	}
	if err != nil || !c.grants.ByName(name) || !c.grants.Allows(name, access) {
		return errToKernel
	}
	// Opening a device or a pipe may have effects, or wait.
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return errToKernel
	}
	var permissions uint32
	if flags&unix.O_CREAT != 0 || flags&unix.O_TMPFILE == unix.O_TMPFILE {
		permissions = c.creationMode(mode)
	}
	// A folder must come from the child's own view, or it would lead under the cover on data_dir.
	fd, err := openExactlyAt(int(c.root.Fd()), "."+name, flags&openFlags|unix.O_NONBLOCK|unix.O_NOCTTY, permissions)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0); err != nil {
		return err
	}
	return c.answerWith(fd, flags&unix.O_CLOEXEC != 0)
}

// mayWrite makes access(2) tell the truth, so that a program which asks first picks another folder.
func (c *call) mayWrite(arg pathArg) error {
	name, err := c.name(arg, true)
	if err != nil || c.grants.Allows(name, grants.Write) {
		return errToKernel
	}
	if info, err := os.Stat(name); err != nil || info.IsDir() && c.grants.Allows(filepath.Join(name, "new"), grants.Write) {
		return errToKernel
	}
	return unix.EACCES
}

// entry is a name that the child may replace, and its open folder.
type entry struct {
	folder     int
	last, name string
}

func (c *call) entry(arg pathArg, follow bool) (entry, error) {
	name, err := c.name(arg, follow)
	if err != nil || !c.grants.Allows(name, grants.Replace) {
		return entry{}, errToKernel
	}
	folder, err := openExactly(filepath.Dir(name))
	return entry{folder, filepath.Base(name), name}, err
}

// change runs a call on an entry that Landlock may not know of.
func (c *call) change(arg pathArg, do func(entry) error) error {
	e, err := c.entry(arg, false)
	if err != nil {
		return err
	}
	defer unix.Close(e.folder)
	if !c.grants.ByName(e.name) {
		return errToKernel
	}
	return do(e)
}

func (c *call) mkdir(arg pathArg, mode uint64) error {
	return c.change(arg, func(e entry) error { return unix.Mkdirat(e.folder, e.last, c.creationMode(mode)) })
}

func (c *call) unlink(arg pathArg, flags int) error {
	return c.change(arg, func(e entry) error { return unix.Unlinkat(e.folder, e.last, flags) })
}

func (c *call) symlink(targetAddress uint64, arg pathArg) error {
	return c.change(arg, func(e entry) error {
		target, err := c.string(targetAddress)
		if err != nil {
			return err
		}
		if c.grants.IsGrant(e.name) {
			return unix.EACCES
		}
		return unix.Symlinkat(target, e.folder, e.last)
	})
}

func (c *call) link(from, to pathArg, flags int) error {
	return c.move(from, to, flags&unix.AT_SYMLINK_FOLLOW != 0, func(from, to entry) error {
		return unix.Linkat(from.folder, from.last, to.folder, to.last, 0)
	})
}

func (c *call) rename(from, to pathArg, flags int) error {
	return c.move(from, to, false, func(from, to entry) error {
		return unix.Renameat2(from.folder, from.last, to.folder, to.last, uint(flags))
	})
}

// move takes every move between writable places, since Landlock's first version allows none between folders.
func (c *call) move(fromArg, toArg pathArg, follow bool, do func(from, to entry) error) error {
	from, err := c.entry(fromArg, follow)
	if err != nil {
		return err
	}
	defer unix.Close(from.folder)
	to, err := c.entry(toArg, false)
	if err != nil {
		return err
	}
	defer unix.Close(to.folder)
	if err := do(from, to); err != nil {
		return err
	}
	// A link in the place of a granted file would get its target granted at the next start.
	for _, e := range []entry{from, to} {
		if _, notLink := os.Readlink(e.name); notLink == nil && c.grants.IsGrant(e.name) {
			_ = unix.Unlinkat(e.folder, e.last, 0) // only the broker can have changed it
			err = unix.EACCES
		}
	}
	return err
}
