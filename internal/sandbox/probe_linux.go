package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/broker"
)

// probed keeps only a kernel that has the broker, so that a passing failure weakens no later start.
var probed sync.Map // probeKey → kernel

type probeKey struct {
	abi        int
	ownNetwork bool
}

// kernel finds out what this machine offers by trying, since a service manager or a container may refuse any of it.
func (s *Sandbox) kernel() (kernel, error) {
	key := probeKey{landlockABI(), s.Network.Hosts != nil}
	if known, found := probed.Load(key); found {
		return known.(kernel), nil
	}
	if _, known := architectures[runtime.GOARCH]; !known {
		return kernel{}, cannotConfine(errors.New("the sandbox is built only for amd64 and arm64"))
	}
	if key.abi == 0 {
		return kernel{}, cannotConfine(errors.New("Landlock is not available: it needs Linux 5.13 or later, with landlock among the security modules, and its system calls allowed by the service or container")) //nolint:staticcheck // a name
	}
	var k kernel
	var err error
	for _, wanted := range []kernel{{broker: true, mounts: true}, {broker: true}, {mounts: true}, {}} {
		if k, err = probe(key, wanted); err == nil {
			break
		}
	}
	if err != nil && key.ownNetwork {
		if _, other := probe(probeKey{abi: key.abi}, kernel{}); other == nil {
			return k, errors.New("it cannot be held to a list of hosts, because this machine refuses Postern a network namespace. " +
				"Allow user namespaces (see sandbox.md in the manual), or set sandbox.network to none or open, or set `sandbox: off`")
		}
	}
	if err == nil && k.broker && (k.connects || k.abi >= abiSockets) {
		probed.Store(key, k)
	}
	return k, err
}

func probe(key probeKey, wanted kernel) (kernel, error) {
	k := kernel{abi: key.abi, mounts: wanted.mounts}
	o := order{Filter: rules{}.compile(), Broker: wanted.broker, Proxy: key.ownNetwork}
	if k.mounts {
		o.Cover, o.Home, o.Dir = "/dev", "/dev", "/" // any folder will do, and only the probe sees the cover
	}
	l, err := newLauncher(k.abi, nil, o)
	if err != nil {
		return k, cannotConfine(err)
	}
	defer l.close()
	if err := l.cmd.Start(); err != nil {
		return k, cannotConfine(fmt.Errorf("its launcher cannot be started: %w", err))
	}
	defer func() {
		_ = l.cmd.Process.Kill()
		_ = l.cmd.Wait() // it was killed
	}()
	files, err := l.confined()
	for _, file := range files {
		file.Close()
	}
	if err != nil || !wanted.broker {
		return k, err
	}
	// Nothing is at address zero, but the kernel says so only to a process that may look.
	var one byte
	local := unix.Iovec{Base: &one}
	local.SetLen(1)
	_, err = unix.ProcessVMReadv(l.cmd.Process.Pid, []unix.Iovec{local}, []unix.RemoteIovec{{Len: 1}}, 0)
	_, openErr := unix.Openat2(-1, "", new(unix.OpenHow)) // which systemd's RestrictSUIDSGID refuses
	k.broker = errors.Is(err, unix.EFAULT) && errors.Is(openErr, unix.ENOENT)
	if fd, err := broker.CopyDescriptor(l.cmd.Process.Pid, 0); err == nil {
		unix.Close(fd)
		k.connects = k.broker
	}
	return k, nil
}
