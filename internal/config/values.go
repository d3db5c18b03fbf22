package config

import (
	"errors"
	"net/netip"
	"regexp"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written as 65536, 64KiB or 4MiB.
type Size int64

// A comma is left out because it is a decimal point to half the world.
var sizeSyntax = regexp.MustCompile(`^\d+(\.\d+)? ?[A-Za-z]*$`)

// UnmarshalText reads a size between 1 KiB and 1 GiB.
func (s *Size) UnmarshalText(text []byte) error {
	n, ok := sizeWithin(text, 1<<10, 1<<30)
	if !ok {
		return errors.New("expected a size between 1KiB and 1GiB, such as 4MiB")
	}
	*s = Size(n)
	return nil
}

// Memory is an amount of memory, in bytes.
type Memory int64

// UnmarshalText reads a size of 32 MiB or more.
func (m *Memory) UnmarshalText(text []byte) error {
	n, ok := sizeWithin(text, 32<<20, 1<<50)
	if !ok {
		return errors.New("expected a size of at least 32MiB, such as 256MiB")
	}
	*m = Memory(n)
	return nil
}

func sizeWithin(text []byte, least, most uint64) (int64, bool) {
	n, err := humanize.ParseBytes(string(text))
	return int64(n), err == nil && sizeSyntax.Match(text) && least <= n && n <= most
}

// Network is one address or a CIDR range.
type Network struct {
	netip.Prefix
}

// UnmarshalText reads a network that is not the whole internet.
func (n *Network) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		addr = addr.Unmap()
		n.Prefix = netip.PrefixFrom(addr, addr.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil || prefix.Addr().Is4In6() {
		return errors.New("expected an address or a range, such as 127.0.0.1 or 10.0.0.0/8")
	}
	if prefix.Bits() == 0 {
		return errors.New("this range lets every client choose its own address; list only your proxies")
	}
	n.Prefix = prefix.Masked()
	return nil
}
