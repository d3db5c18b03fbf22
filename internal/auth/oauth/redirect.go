package oauth

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const maxURLBytes = 1024

// browserSchemes are those that a browser handles itself, where an app's own
// scheme is handed to that app.
var browserSchemes = []string{
	"about", "blob", "chrome", "chrome-extension", "data", "file", "filesystem", "ftp", "intent",
	"jar", "javascript", "mailto", "vbscript", "view-source", "ws", "wss",
}

// checkRedirectURI accepts https, http on loopback, and an app's own scheme.
func checkRedirectURI(uri string) error {
	u, err := url.Parse(uri)
	switch {
	case len(uri) > maxURLBytes:
		return fmt.Errorf("it is longer than %d bytes", maxURLBytes)
	case err != nil || u.Scheme == "" || !isPlainURL(uri):
		return errors.New("it is not an absolute URL in ASCII")
	case strings.Contains(uri, "#") || u.User != nil:
		return errors.New("it has a fragment or a user name")
	case slices.Contains(browserSchemes, u.Scheme):
		return fmt.Errorf("the scheme %s: is not allowed", u.Scheme)
	case u.Scheme == "http" && !isLoopback(u):
		return errors.New("plain http is for localhost, 127.0.0.1 and [::1] only; use https")
	case u.Scheme == "https" && !hasPlainHost(u):
		return errors.New("it has no host name")
	}
	return nil
}

// isPlainURL refuses the characters that browsers read differently than Go does.
func isPlainURL(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' })
}

// hasPlainHost refuses a host that is escaped, and so would show as another.
func hasPlainHost(u *url.URL) bool {
	return u.Hostname() != "" && isPlainURL(u.Host) && !strings.Contains(u.Host, "%")
}

func isLoopback(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return u.Scheme == "http" && (strings.EqualFold(u.Hostname(), "localhost") || err == nil && addr.IsLoopback())
}

// matchRedirectURI returns where to send the browser. The match is exact, but
// for the port on loopback, which an app learns only as it starts (RFC 8252).
func matchRedirectURI(registered []string, asked string) (string, bool) {
	if asked == "" && len(registered) == 1 {
		return registered[0], true
	}
	if checkRedirectURI(asked) != nil {
		return "", false
	}
	wanted := withoutLoopbackPort(asked)
	return asked, slices.ContainsFunc(registered, func(uri string) bool { return withoutLoopbackPort(uri) == wanted })
}

func withoutLoopbackPort(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || !isLoopback(u) {
		return uri
	}
	u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
	if u.Path == "" {
		u.Path = "/"
	}
	return u.String()
}

// destination is a redirect URI, as a person needs to see it.
type destination struct {
	URI   string
	Name  string // the host, or the app's scheme
	Local bool   // any program on the device could be listening there
}

func destinationOf(uri string) destination {
	u, err := url.Parse(uri)
	switch {
	case err != nil:
		return destination{URI: uri, Name: uri}
	case u.Scheme == "https" || u.Scheme == "http":
		return destination{URI: uri, Name: u.Host, Local: isLoopback(u)}
	}
	// The host of an app's URL is only text, and could be made to read as a website's.
	return destination{URI: uri, Name: "the app for " + u.Scheme + ": links", Local: true}
}
