// Package kangentic gives Kangentic, a kanban app for coding agents, one lasting
// address. The app speaks MCP itself, but on a new port and with a new token at
// each launch.
//
// The package only finds the app. What may be asked of it is for the
// "kangentic" policy profile to say.
package kangentic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

// Options says which project to serve.
type Options struct {
	Name         string // the upstream's name
	ProjectDir   string // the folder that holds .kangentic
	MessageBytes int    // the largest answer
	Log          *slog.Logger
}

// New returns the upstream. It looks for the app before each message, so the
// app may start, stop and restart at any time.
func New(options Options) (upstream.Upstream, error) {
	if options.ProjectDir == "" {
		return nil, errors.New("project_dir is missing; give the folder of a project that Kangentic has open")
	}
	a := &app{file: &launchFile{path: filepath.Join(options.ProjectDir, ".kangentic", "mcp-config.json")}}
	var err error
	a.Upstream, err = mcp.New(mcp.Options{Name: options.Name, MessageBytes: options.MessageBytes, Log: options.Log, Locate: a.locate})
	if err != nil {
		return nil, err
	}
	return a, nil
}

type app struct {
	upstream.Upstream
	file *launchFile
}

// Send words a failure in Kangentic's terms: the operator set no url or credentials.
func (a *app) Send(ctx context.Context, from *upstream.Client, message upstream.Message, to upstream.Receiver) error {
	// Checked here too, so that it cannot fail a handshake that other callers share.
	if _, err := callerSegment(&from.Call); err != nil {
		return notSent{err}
	}
	err := a.Upstream.Send(ctx, from, message, to)
	if err == nil || ctx.Err() != nil {
		return err
	}
	switch cause := a.diagnose(ctx); {
	case cause == nil:
		return err
	case errors.Is(err, upstream.ErrNotSent):
		return notSent{cause}
	default:
		return cause
	}
}

type notSent struct{ error }

func (notSent) Is(target error) bool { return target == upstream.ErrNotSent }

func (a *app) locate(ctx context.Context, call *upstream.Call) (mcp.Endpoint, error) {
	segment, err := callerSegment(call)
	if err != nil {
		return mcp.Endpoint{}, err
	}
	l, err := a.file.read(ctx)
	if err != nil {
		return mcp.Endpoint{}, err
	}
	return mcp.Endpoint{URL: l.url + segment, Header: l.header(), Launch: l.id, Secrets: []string{l.token}}, nil
}

// header has the one spelling of the host that every version accepts with a port.
func (l *launch) header() http.Header {
	return http.Header{"Host": {"127.0.0.1:" + l.port}, tokenHeader: {l.token}}
}

// sessionAttribute names the agent session that a caller acts as.
const sessionAttribute = "kangentic_session"

var sessionSyntax = regexp.MustCompile(`^[\w-]{1,128}$`)

// callerSegment is the end of the URL, from which Kangentic learns who calls.
func callerSegment(call *upstream.Call) (string, error) {
	if call == nil {
		return "", nil
	}
	value := wire.ObjectOf(call.Attributes).Get(sessionAttribute)
	if value == nil {
		return "", nil
	}
	if !wire.IsString(value) || !sessionSyntax.MatchString(wire.Text(value)) {
		return "", fmt.Errorf("the caller's attribute %s is not a session id. Issue its token again, with up to 128 letters, digits, - and _ there", sessionAttribute)
	}
	return "/" + wire.Text(value), nil
}
