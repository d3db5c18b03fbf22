package broker

import "golang.org/x/sys/unix"

// Kind groups the system calls that a seccomp filter treats alike.
type Kind int

// The kinds of call.
const (
	Open      Kind = iota // Syscall.Flags is the argument with the open flags
	Access                // Syscall.Flags is the argument with the mode
	Entry                 // makes, moves or removes a name
	Attribute             // changes a mode, an owner or a time
	Truncate
	Connect
)

// Syscall is a system call that the broker can take.
type Syscall struct {
	Kind   Kind
	Flags  int
	handle func(*call) error
}

// Calls holds them by number.
var Calls = map[uint32]Syscall{
	unix.SYS_OPENAT:     {Open, 2, func(c *call) error { return c.open(c.at(0), c.int(2), c.args[3]) }},
	unix.SYS_FACCESSAT:  {Access, 2, func(c *call) error { return c.mayWrite(c.at(0)) }},
	unix.SYS_FACCESSAT2: {Access, 2, func(c *call) error { return c.mayWrite(c.at(0)) }},
	unix.SYS_MKDIRAT:    {Entry, 0, func(c *call) error { return c.mkdir(c.at(0), c.args[2]) }},
	unix.SYS_UNLINKAT:   {Entry, 0, func(c *call) error { return c.unlink(c.at(0), c.int(2)) }},
	unix.SYS_SYMLINKAT:  {Entry, 0, func(c *call) error { return c.symlink(c.args[0], c.at(1)) }},
	unix.SYS_LINKAT:     {Entry, 0, func(c *call) error { return c.link(c.at(0), c.at(2), c.int(4)) }},
	unix.SYS_RENAMEAT2:  {Entry, 0, func(c *call) error { return c.rename(c.at(0), c.at(2), c.int(4)) }},
	unix.SYS_FCHMOD:     {Attribute, 0, func(c *call) error { return c.chmod(c.fd(0), c.args[1], 0) }},
	unix.SYS_FCHMODAT:   {Attribute, 0, func(c *call) error { return c.chmod(c.at(0), c.args[2], 0) }},
	unix.SYS_FCHMODAT2:  {Attribute, 0, func(c *call) error { return c.chmod(c.at(0), c.args[2], c.int(3)) }},
	unix.SYS_FCHOWN:     {Attribute, 0, func(c *call) error { return c.chown(c.fd(0), c.int(1), c.int(2), 0) }},
	unix.SYS_FCHOWNAT:   {Attribute, 0, func(c *call) error { return c.chown(c.at(0), c.int(2), c.int(3), c.int(4)) }},
	unix.SYS_UTIMENSAT:  {Attribute, 0, func(c *call) error { return c.setTimes(c.at(0), c.args[2], c.int(3)) }},
	unix.SYS_TRUNCATE:   {Truncate, 0, func(c *call) error { return c.truncate(c.cwd(0), int64(c.args[1])) }},
	unix.SYS_CONNECT:    {Connect, 0, func(c *call) error { return c.connect(c.int(0), c.args[1], c.int(2)) }},
}

// fd takes a descriptor alone from argument i.
func (c *call) fd(i int) pathArg { return pathArg{dirFD: int32(c.args[i])} }
