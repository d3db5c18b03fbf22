package stdio

import "syscall"

// ownProcessGroup also has the kernel end the child if Postern is killed.
func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
