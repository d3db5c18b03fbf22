package broker

import (
	"maps"

	"golang.org/x/sys/unix"
)

// x86-64 also has the older form of each call.
func init() {
	obsolete := func(*call) error { return unix.ENOSYS } // C libraries use utimensat
	maps.Copy(Calls, map[uint32]Syscall{
		unix.SYS_OPEN:      {Open, 1, func(c *call) error { return c.open(c.cwd(0), c.int(1), c.args[2]) }},
		unix.SYS_CREAT:     {Entry, 0, func(c *call) error { return c.open(c.cwd(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.args[1]) }},
		unix.SYS_ACCESS:    {Access, 1, func(c *call) error { return c.mayWrite(c.cwd(0)) }},
		unix.SYS_MKDIR:     {Entry, 0, func(c *call) error { return c.mkdir(c.cwd(0), c.args[1]) }},
		unix.SYS_RMDIR:     {Entry, 0, func(c *call) error { return c.unlink(c.cwd(0), unix.AT_REMOVEDIR) }},
		unix.SYS_UNLINK:    {Entry, 0, func(c *call) error { return c.unlink(c.cwd(0), 0) }},
		unix.SYS_SYMLINK:   {Entry, 0, func(c *call) error { return c.symlink(c.args[0], c.cwd(1)) }},
		unix.SYS_LINK:      {Entry, 0, func(c *call) error { return c.link(c.cwd(0), c.cwd(1), 0) }},
		unix.SYS_RENAME:    {Entry, 0, func(c *call) error { return c.rename(c.cwd(0), c.cwd(1), 0) }},
		unix.SYS_RENAMEAT:  {Entry, 0, func(c *call) error { return c.rename(c.at(0), c.at(2), 0) }},
		unix.SYS_CHMOD:     {Attribute, 0, func(c *call) error { return c.chmod(c.cwd(0), c.args[1], 0) }},
		unix.SYS_CHOWN:     {Attribute, 0, func(c *call) error { return c.chown(c.cwd(0), c.int(1), c.int(2), 0) }},
		unix.SYS_LCHOWN:    {Attribute, 0, func(c *call) error { return c.chown(c.cwd(0), c.int(1), c.int(2), unix.AT_SYMLINK_NOFOLLOW) }},
		unix.SYS_UTIME:     {Attribute, 0, obsolete},
		unix.SYS_UTIMES:    {Attribute, 0, obsolete},
		unix.SYS_FUTIMESAT: {Attribute, 0, obsolete},
	})
}
