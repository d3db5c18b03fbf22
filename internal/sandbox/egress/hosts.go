// Package egress is the only way out for a child whose network is a list of hosts.
package egress

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/postern-mcp/postern/internal/fetch"
)

// Host is one entry of a list: a name, *.name or an address, each with or without a port, or a range of addresses.
type Host struct {
	text      string
	name      string
	addresses netip.Prefix
	port      uint16 // zero for any
}

// Hosts is all that a child may connect to.
type Hosts []Host

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

// UnmarshalText reads an entry.
func (h *Host) UnmarshalText(text []byte) error {
	*h = Host{text: string(text)}
	name := h.text
	if host, port, err := net.SplitHostPort(name); err == nil {
		if number, _ := strconv.ParseUint(port, 10, 32); number > 0 && number < 1<<16 {
			name, h.port = host, uint16(number)
		}
	}
	if address, err := netip.ParseAddr(name); err == nil {
		h.addresses = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	} else if h.addresses, err = netip.ParsePrefix(name); err != nil {
		if h.name = canonical(name); !hostName.MatchString(h.name) {
			return errors.New(`expected a host with no scheme or path, such as api.example.com, "*.example.com", localhost:5432 or 10.0.0.0/8`)
		}
	}
	return nil
}

func (h Host) String() string { return h.text }

func canonical(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

func (h Host) hasPort(port uint16) bool { return h.port == 0 || h.port == port }

// lists reports whether a child may ask for a name or an address.
func (hosts Hosts) lists(name string, port uint16) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		return hosts.listsAddress(netip.AddrPortFrom(address, port))
	}
	// ToLower turns some other letters into ASCII, but the connection would go to the name as it was given.
	if strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }) {
		return false
	}
	name = canonical(name)
	return hostName.MatchString(name) && slices.ContainsFunc(hosts, func(h Host) bool {
		suffix, wild := strings.CutPrefix(h.name, "*")
		return h.hasPort(port) && (name == h.name || wild && strings.HasSuffix(name, suffix))
	})
}

func (hosts Hosts) listsAddress(target netip.AddrPort) bool {
	address := target.Addr().Unmap()
	return slices.ContainsFunc(hosts, func(h Host) bool {
		return h.hasPort(target.Port()) && (h.addresses.Contains(address) || h.name == "localhost" && address.IsLoopback())
	})
}

// mayResolveTo keeps a listed name from leading to this machine or its own networks, unless those are listed too.
func (hosts Hosts) mayResolveTo(target netip.AddrPort) bool {
	return fetch.IsPublic(target.Addr()) || hosts.listsAddress(target)
}

// Forwarded lists the entries that name a port of this machine. The child finds each at the same
// port of its own loopback, so that it works for clients that know no proxy, such as a database's.
func (hosts Hosts) Forwarded() (ports []uint16) {
	for _, h := range hosts {
		if h.port != 0 && (h.name == "localhost" || h.addresses.Contains(netip.AddrFrom4([4]byte{127, 0, 0, 1}))) {
			ports = append(ports, h.port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
