package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// See https://docs.kernel.org/userspace-api/landlock.html#filesystem-flags.
const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	neverGranted = unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR
	firstRights  = unix.LANDLOCK_ACCESS_FS_REFER - 1
)

// laterRights are by the version that brought each.
var laterRights = map[int]uint64{
	abiMoves:    unix.LANDLOCK_ACCESS_FS_REFER,
	abiTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
	abiDevices:  unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
	abiSockets:  unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
}

// landlockABI is zero where there is no Landlock. POSTERN_LANDLOCK_ABI imitates an older kernel.
func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	if imitated, err := strconv.ParseUint(os.Getenv("POSTERN_LANDLOCK_ABI"), 10, 8); err == nil {
		return min(int(abi), int(imitated))
	}
	return int(abi)
}

// newRuleset forbids all that this version of Landlock can, but for the grants.
func newRuleset(abi int, granted []grants.Grant) (*os.File, error) {
	handled := unix.LandlockRulesetAttr{Handled_access_fs: firstRights}
	for since, right := range laterRights {
		if abi >= since {
			handled.Handled_access_fs |= right
		}
	}
	if abi >= abiSignals {
		handled.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	ruleset := os.NewFile(fd, "ruleset")
	for _, g := range granted {
		rights := uint64(readRights)
		if g.Write {
			rights = handled.Handled_access_fs &^ neverGranted
		}
		if err := addRule(fd, g.Path, rights); err != nil {
			ruleset.Close()
			return nil, fmt.Errorf("granting %s: %w", g.Path, err)
		}
	}
	return ruleset, nil
}

func addRule(ruleset uintptr, path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // it is missing, or out of Postern's own reach
	}
	defer unix.Close(fd)
	if name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); name != path {
		return err // if nil, a link has come into the path since it was judged
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	return nil
}
