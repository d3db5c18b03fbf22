//go:build !linux

package stdio

import "syscall"

func ownProcessGroup(attributes *syscall.SysProcAttr) { attributes.Setpgid = true }
