package sandbox

import (
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/broker"
)

// architectures are those whose system calls the filter and the broker know in full.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

const (
	allow    = unix.SECCOMP_RET_ALLOW
	toBroker = unix.SECCOMP_RET_USER_NOTIF
	refuse   = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	// Programs fall back to an older call, or do without.
	absent      = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)

	// Calls from this one on are newer than the filter, and some change files.
	firstUnknownCall = unix.SYS_SETXATTRAT
	allBits          = ^uint32(0)
)

// rule gives a call's fate if the low half of each tested argument, under its mask, has its value.
type rule struct {
	call, action uint32
	tests        []test
}

type test struct {
	argument    int
	mask, value uint32
}

// rules are tried in order, and a call that fits none is allowed.
type rules []rule

func (r *rules) add(call, action uint32, tests ...test) { *r = append(*r, rule{call, action, tests}) }

// filter closes what Landlock leaves open on this kernel.
func filter(k kernel, offline, userNamespaces bool) []instruction {
	var r rules
	// These do their work where a filter cannot see it, or reach the user's keys and other processes.
	for _, call := range []uint32{
		unix.SYS_IO_URING_SETUP, unix.SYS_OPENAT2, unix.SYS_CLONE3,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_FANOTIFY_INIT,
	} {
		r.add(call, absent)
	}
	// An access control list is an extended attribute.
	for _, call := range []uint32{unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR} {
		r.add(call, unsupported)
	}
	// The newest listener gets the calls, so a process that outlived the broker could approve its own.
	r.add(unix.SYS_SECCOMP, refuse, test{1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER})
	r.add(unix.SYS_PRLIMIT64, allow, test{0, allBits, 0})
	r.add(unix.SYS_PRLIMIT64, refuse)
	if !userNamespaces {
		r.add(unix.SYS_CLONE, refuse, test{0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER})
		r.add(unix.SYS_UNSHARE, refuse, test{0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER})
	}
	r.addSockets(k, offline)
	for _, number := range slices.Sorted(maps.Keys(broker.Calls)) {
		r.addBrokered(k, number, broker.Calls[number])
	}
	return r.compile()
}

func (r *rules) addSockets(k kernel, offline bool) {
	family := func(value uint32) test { return test{0, allBits, value} }
	const typeBits = 0xf
	if k.abi >= abiSockets {
		r.add(unix.SYS_SOCKET, allow, family(unix.AF_UNIX))
		r.add(unix.SYS_SOCKETPAIR, allow, family(unix.AF_UNIX))
	}
	// A datagram socket can send to any address, without connect.
	for _, connected := range []uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		r.add(unix.SYS_SOCKETPAIR, allow, family(unix.AF_UNIX), test{1, typeBits, connected})
		if k.connects {
			r.add(unix.SYS_SOCKET, allow, family(unix.AF_UNIX), test{1, typeBits, connected})
		}
	}
	r.add(unix.SYS_SOCKET, allow, family(unix.AF_NETLINK), test{2, allBits, unix.NETLINK_ROUTE}) // to list interfaces
	if !offline {
		r.add(unix.SYS_SOCKET, allow, family(unix.AF_INET))
		r.add(unix.SYS_SOCKET, allow, family(unix.AF_INET6))
	}
	r.add(unix.SYS_SOCKET, refuse)
	r.add(unix.SYS_SOCKETPAIR, refuse)
}

func (r *rules) addBrokered(k kernel, number uint32, call broker.Syscall) {
	var tests []test
	switch call.Kind {
	case broker.Open:
		r.add(number, allow, test{call.Flags, unix.O_PATH, unix.O_PATH})
		// Landlock asks for no right to open with mode 3, and at first for none to truncate what is opened for reading.
		r.add(number, refuse, test{call.Flags, unix.O_ACCMODE, unix.O_ACCMODE})
		r.add(number, refuse, test{call.Flags, unix.O_ACCMODE | unix.O_TRUNC, unix.O_RDONLY | unix.O_TRUNC})
	case broker.Access:
		tests = []test{{call.Flags, unix.W_OK, unix.W_OK}}
	case broker.Truncate:
		if !k.broker && k.abi < abiTruncate {
			r.add(number, refuse)
		}
	case broker.Connect:
		if k.abi >= abiSockets || !k.connects {
			return
		}
	}
	if k.broker {
		r.add(number, toBroker, tests...)
	}
}

// compile writes classic BPF over struct seccomp_data, for a little-endian machine.
func (r rules) compile() []instruction {
	const numberAt, architectureAt, argumentsAt = 0, 4, 16
	load := func(offset int) instruction {
		return instruction{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
	}
	skipUnless := func(comparison uint16, value uint32, skip int) instruction {
		return instruction{Code: unix.BPF_JMP | comparison | unix.BPF_K, False: uint8(skip), K: value}
	}
	end := func(action uint32) instruction { return instruction{Code: unix.BPF_RET | unix.BPF_K, K: action} }

	program := []instruction{
		load(architectureAt), {Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, True: 1, K: architectures[runtime.GOARCH]}, end(absent),
		load(numberAt), skipUnless(unix.BPF_JGE, firstUnknownCall, 1), end(absent),
	}
	for _, rule := range r {
		const perTest = 3
		left := perTest*len(rule.tests) + 1
		program = append(program, load(numberAt), skipUnless(unix.BPF_JEQ, rule.call, left))
		for _, t := range rule.tests {
			left -= perTest
			program = append(program, load(argumentsAt+8*t.argument),
				instruction{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask}, skipUnless(unix.BPF_JEQ, t.value, left))
		}
		program = append(program, end(rule.action))
	}
	return append(program, end(allow))
}
