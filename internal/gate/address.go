package gate

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

type addressKey struct{}

// Address is the IP address of the client that sent a request: the peer's,
// unless a trusted proxy named another.
func Address(r *http.Request) string {
	if address, ok := r.Context().Value(addressKey{}).(string); ok {
		return address
	}
	return peerAddress(r)
}

// peerAddress slices RemoteAddr, so that the usual request allocates nothing.
func peerAddress(r *http.Request) string {
	host := r.RemoteAddr
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 {
		host = host[:colon]
	}
	host, _, _ = strings.Cut(strings.Trim(host, "[]"), "%")
	return host
}

type networks []netip.Prefix

func (n networks) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(n, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// client walks X-Forwarded-For from the right, where our proxies wrote, to the
// first hop that is not one of them. All that is further left is the client's
// own claim. A hop that cannot be read leaves the proxy that wrote it.
func (n networks) client(peer netip.Addr, forwardedFor []string) netip.Addr {
	client := peer
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			hop, ok := parseHop(line[comma+1:])
			if !ok || !n.contain(client) {
				return client
			}
			client, line = hop, line[:max(comma, 0)]
		}
	}
	return client
}

func parseHop(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil {
		withPort, err := netip.ParseAddrPort(text)
		if err != nil {
			return netip.Addr{}, false
		}
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone(""), true
}
