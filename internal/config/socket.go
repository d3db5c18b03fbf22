package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
)

// maxSocketPath is what fits in sun_path on both Linux and macOS.
const maxSocketPath = 103

// SplitSocketURL reads unix:SOCKET or unix:SOCKET:/PATH, the form that nginx has. It returns the URL to ask for over the
// socket, with defaultPath if there is no other. Any other text is returned as it is, with no socket.
func SplitSocketURL(text, defaultPath string) (httpURL, socket string) {
	rest, isSocket := strings.CutPrefix(text, "unix:")
	if !isSocket {
		return text, ""
	}
	socket, path, _ := strings.Cut(rest, ":")
	// Apps that guard against DNS rebinding accept this Host.
	return "http://localhost/" + strings.TrimPrefix(cmp.Or(path, defaultPath), "/"), filepath.Clean(socket)
}

// ParseAppURL is [ParseHTTPURL] for an app that may be on a Unix socket; see [SplitSocketURL].
func ParseAppURL(text, defaultPath string, at Position) (u *url.URL, socket string, ok bool) {
	text, socket = SplitSocketURL(text, defaultPath)
	switch {
	case socket == "":
	case !filepath.IsAbs(socket):
		at.Fail("give the socket's whole path, as in unix:/run/app.sock or unix:/run/app.sock:/path")
		return nil, "", false
	case len(socket) > maxSocketPath:
		at.Fail("a socket's path can have %d bytes at most; move it to a folder such as /run", maxSocketPath)
		return nil, "", false
	}
	u, ok = ParseHTTPURL(text, at)
	return u, socket, ok
}
