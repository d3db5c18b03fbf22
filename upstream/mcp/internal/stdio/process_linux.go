package stdio

import "syscall"

// ownProcessGroup also has the kernel end the child if Postern is killed.
func ownProcessGroup(attributes *syscall.SysProcAttr) {
	attributes.Setpgid, attributes.Pdeathsig = true, syscall.SIGKILL
}
