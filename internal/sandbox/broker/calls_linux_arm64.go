package broker

import "golang.org/x/sys/unix"

func init() {
	Calls[unix.SYS_RENAMEAT] = Syscall{Entry, 0, func(c *call) error { return c.rename(c.at(0), c.at(2), 0) }}
}
