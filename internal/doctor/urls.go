package doctor

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func parseEndpoint(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, ok := parseURL(text)
	if !ok {
		return nil, errors.New("expected the endpoint's URL, such as https://mcp.example.com/mcp")
	}
	if u.User != nil {
		return nil, errors.New("the URL has a user or password in it, which other users of this machine can see; take it out, and pass --bearer")
	}
	return u, nil
}

// IsAt reports whether an endpoint, as a person would type it, is at a server's public URL.
func IsAt(endpoint, publicURL string) bool {
	u, err := parseEndpoint(endpoint)
	return err == nil && origin(u) == publicURL
}

// parseURL reads an absolute http or https URL, and spells its origin in one way.
func parseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, false
	}
	u.Host, u.Fragment = strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme]), ""
	return u, true
}

func origin(u *url.URL) string {
	return u.Scheme + "://" + u.Host
}

func port(u *url.URL) string {
	return cmp.Or(u.Port(), defaultPorts[u.Scheme])
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), port(u))
}

// barePath is a URL's path without a trailing slash.
func barePath(u *url.URL) string {
	return strings.TrimSuffix(u.EscapedPath(), "/")
}

// address is the endpoint's URL without its query, which may hold a key.
func (e *exam) address() string {
	return origin(e.endpoint) + e.endpoint.EscapedPath()
}

func namesLoopback(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && addr.IsLoopback()
}

// usable refuses an advertised URL that would carry a secret in the clear, or
// turn a remote server's word into a request to this machine or its link.
func (e *exam) usable(text string) *trouble {
	u, ok := parseURL(text)
	if !ok {
		return unsafeURL.with("The server advertises %q, which is no absolute http or https URL.", text)
	}
	addr, err := netip.ParseAddr(u.Hostname())
	switch {
	case origin(u) == origin(e.endpoint), namesLoopback(u) && e.onLoopback():
		return nil
	case namesLoopback(u), err == nil && !addr.IsGlobalUnicast():
		return unsafeURL.with("The server advertises %s, which only its own machine can reach.", text)
	case u.Scheme != "https":
		return unsafeURL.with("The server advertises %s, which is plain HTTP.", text)
	}
	return nil
}
