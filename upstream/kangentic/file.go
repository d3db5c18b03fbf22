package kangentic

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	tokenHeader  = "X-Kangentic-Token"
	maxFileBytes = 64 << 10
	// The app overwrites the file in place. One that is broken for longer than this will stay so.
	writeTime   = time.Second
	rereadPause = 20 * time.Millisecond
)

var (
	projectPath = regexp.MustCompile(`^(/mcp/[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})(?:/|$)`)
	tokenSyntax = regexp.MustCompile(`^[\w.~+/=-]{16,512}$`)

	errIncomplete = errors.New("is not complete JSON")
)

// launch is where one run of the app listens.
type launch struct {
	id    string // tells runs apart without giving the token away
	url   string
	port  string
	token string
	text  []byte // the file that said so
}

// launchFile is .kangentic/mcp-config.json. The app's agents can write to it,
// so it is trusted with no more than a loopback port, and never quoted.
type launchFile struct {
	path string
	last atomic.Pointer[launch]
}

func (f *launchFile) read(ctx context.Context) (*launch, error) {
	for deadline := time.Now().Add(writeTime); ; {
		text, written, err := f.contents()
		if err != nil {
			return nil, err
		}
		last := f.last.Load()
		if last != nil && bytes.Equal(text, last.text) {
			return last, nil
		}
		found, err := parseLaunch(text)
		switch incomplete := errors.Is(err, errIncomplete); {
		case err == nil:
			f.last.Store(found)
			return found, nil
		case incomplete && time.Since(written) < writeTime && time.Now().Before(deadline):
			select {
			case <-time.After(rereadPause):
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		case incomplete && last != nil:
			return last, nil // the app may well be running still
		default:
			return nil, fmt.Errorf("%s %w. Open the project in Kangentic, which writes the file anew", f.path, err)
		}
	}
}

func (f *launchFile) contents() (text []byte, written time.Time, err error) {
	file, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe would block
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, written, fmt.Errorf("%s does not exist. Start Kangentic, switch its MCP server on and open the project; or correct project_dir", f.path)
	case err != nil:
		return nil, written, fmt.Errorf("%w. Let Postern's user read that file", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, written, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, written, fmt.Errorf("%s is not a plain file of at most %d KiB. Remove it, and open the project in Kangentic", f.path, maxFileBytes>>10)
	}
	text, err = io.ReadAll(io.LimitReader(file, maxFileBytes))
	return text, info.ModTime(), err
}

// parseLaunch returns errors that continue a sentence about the file.
func parseLaunch(text []byte) (*launch, error) {
	var config struct {
		Servers struct {
			Kangentic struct {
				URL     string            `json:"url"`
				Headers map[string]string `json:"headers"`
			} `json:"kangentic"`
		} `json:"mcpServers"`
	}
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &config) != nil {
		return nil, errIncomplete
	}
	server := config.Servers.Kangentic
	found := &launch{text: text}
	for name, value := range server.Headers {
		if strings.EqualFold(name, tokenHeader) {
			found.token = value
		}
	}
	address, err := url.Parse(server.URL)
	if err != nil || server.URL == "" || !tokenSyntax.MatchString(found.token) {
		return nil, errors.New("has no url and token under mcpServers.kangentic")
	}
	name := address.Hostname()
	if strings.EqualFold(name, "localhost") {
		name = "127.0.0.1"
	}
	host, err := netip.ParseAddr(name)
	if err != nil || !host.IsLoopback() || host.Zone() != "" || address.Scheme != "http" || address.Port() == "" {
		return nil, errors.New("has a url that is not http:// on a loopback address and port, and Postern follows no other")
	}
	project := projectPath.FindStringSubmatch(address.Path)
	if project == nil {
		return nil, errors.New("has a url whose path is not /mcp/ and a project's id")
	}
	digest := sha256.Sum256([]byte(found.token))
	found.id, found.port = hex.EncodeToString(digest[:8]), address.Port()
	found.url = "http://" + net.JoinHostPort(host.String(), found.port) + project[1]
	return found, nil
}
