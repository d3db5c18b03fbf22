package config

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"
)

// ListensOnLoopback reports whether only this machine can connect.
func (c *Config) ListensOnLoopback() bool {
	host, _, _ := net.SplitHostPort(c.Listen)
	return IsLoopback(host)
}

// PublicHost is the host of the public URL, without its port.
func (c *Config) PublicHost() string {
	u, err := url.Parse(c.PublicURL)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// Hosts lists the listen address and the public host, each as host:port.
func (c *Config) Hosts() []string {
	var hosts []string
	if host, _, _ := net.SplitHostPort(c.Listen); !isWildcard(host) {
		hosts = append(hosts, c.Listen)
	}
	if u, err := url.Parse(c.PublicURL); err == nil {
		port := u.Port()
		if port == "" {
			port = defaultPorts[u.Scheme]
		}
		hosts = append(hosts, net.JoinHostPort(u.Hostname(), port))
	}
	return hosts
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// IsLoopback reports whether a host name or address is this machine's own.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

func isWildcard(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "" || err == nil && addr.IsUnspecified()
}

// IsPort reports whether the text is a port number other than 0.
func IsPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0 && port[0] != '0'
}

func checkListenAddress(address string, at Position) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !IsPort(port) || strings.ContainsAny(host, "/@ ") {
		at.Fail(`expected an address and a port, such as 127.0.0.1:8780, or ":443" for every address`)
		return false
	}
	return true
}

func (c *Config) checkListen(at Position) {
	switch {
	case c.Listen != "":
		c.Listen = strings.ToLower(c.Listen)
	case c.TLS != nil:
		c.Listen = ":443"
	default:
		c.Listen = DefaultListen
	}
	if checkListenAddress(c.Listen, at.Key("listen")) && c.TLS == nil && !c.ListensOnLoopback() && len(c.TrustedProxies) == 0 {
		at.Key("listen").Fail("plain HTTP on %s would send passwords over the network in the clear; set %s, listen on 127.0.0.1, or name the proxy that ends TLS in %s",
			c.Listen, at.name("tls"), at.name("trusted_proxies"))
	}
}

func (c *Config) checkPublicURL(root Position) {
	at := root.Key("public_url")
	if c.PublicURL == "" {
		if root.failed["listen"] {
			return
		}
		host, _, _ := net.SplitHostPort(c.Listen)
		if isWildcard(host) || c.TLS == nil && !IsLoopback(host) || c.TLS != nil && c.TLS.ACME != nil {
			at.Fail("this is missing; give the address that clients use, such as https://mcp.example.com")
			return
		}
		c.PublicURL = "http://" + c.Listen
		if c.TLS != nil {
			c.PublicURL = "https://" + c.Listen
		}
	}
	u, ok := ParseHTTPURL(c.PublicURL, at)
	if !ok {
		return
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if _, err := netip.ParseAddr(host); err != nil {
		if host, err = idna.Lookup.ToASCII(host); err != nil || host == "" {
			at.Fail("the host is not a valid name; write it like mcp.example.com")
			return
		}
	}
	switch {
	case isWildcard(host):
		at.Fail("clients cannot connect to %s; give the name that they use", host)
	case u.Scheme == "http" && c.TLS != nil:
		at.Fail("Postern serves TLS here, so start this with https://")
	case u.Scheme == "http" && !IsLoopback(host):
		at.Fail("http:// is for loopback only; start this with https://")
	case c.TLS != nil && c.TLS.ACME != nil && c.TLS.ACME.Directory == "" && !isPublicHost(host):
		at.Fail("Let's Encrypt needs a public DNS name or IP address, and %s is neither; use one, or certificate files", host)
	}
	c.PublicURL = origin(u.Scheme, host, u.Port())
	if path := strings.TrimRight(u.EscapedPath(), "/"); path != "" {
		c.Notices = append(c.Notices, at.describe(mistake{at.line, at.path, fmt.Sprintf(
			"the path %s is dropped, and clients are sent to %s/mcp; Postern needs a host's root, so remove the path or give Postern a host name of its own", path, c.PublicURL)}))
	}
}

func isPublicHost(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsGlobalUnicast() && !addr.IsPrivate()
	}
	dot := strings.LastIndexByte(host, '.')
	suffix := host[dot+1:]
	return dot > 0 && suffix != "localhost" && suffix != "local" && suffix != "internal"
}

func origin(scheme, host, port string) string {
	if port != "" && port != defaultPorts[scheme] {
		return scheme + "://" + net.JoinHostPort(host, port)
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return scheme + "://" + host
}

// ParseHTTPURL reports a mistake without quoting the URL, which may hold a key.
func ParseHTTPURL(text string, at Position) (*url.URL, bool) {
	u, err := url.Parse(text)
	switch {
	case text == "":
		at.Fail("this is missing; give a URL that starts with http:// or https://")
	case err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || u.Port() != "" && !IsPort(u.Port()):
		at.Fail("expected a URL that starts with http:// or https://, such as https://mcp.example.com")
	case u.User != nil:
		at.Fail("a name and password in a URL end up in logs; take them out, and send credentials in a header")
	default:
		return u, true
	}
	return nil, false
}

// IsProtocolHeader reports whether Postern sets a header itself on what it sends to an app.
func IsProtocolHeader(name string) bool {
	name = http.CanonicalHeaderKey(name)
	return strings.HasPrefix(name, "Mcp-") || slices.Contains([]string{"Accept", "Connection", "Content-Length", "Content-Type", "Transfer-Encoding"}, name)
}

// CheckHeader reports a header that Postern could not send as it is written.
func CheckHeader(name, value string, at Position) {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		at.Fail("this is not a header name; use letters, digits and -")
	case IsProtocolHeader(name):
		at.Fail("Postern sets this header itself; remove it")
	case !httpguts.ValidHeaderFieldValue(value):
		at.Fail("the value has a line break or control character in it; take that out")
	}
}
