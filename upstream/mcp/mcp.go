// Package mcp reaches an app that speaks MCP itself: [New] over HTTP or stdio,
// and [InProcess] for an adapter's server.
//
// MCP has two eras. In the modern one, from 2026-07-28, each request says who
// its client is. In the legacy one a client opens a session with initialize:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning#terminology
//
// The code has three layers. A transport (streamable.go, sse.go, stdio.go)
// carries messages. era.go finds out what the app speaks. Where the client
// speaks the other era, to_legacy*.go or to_modern*.go translates.
package mcp

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

const defaultMessageBytes = 16 << 20

// Options says how to reach an app. Exactly one of URL, Locate and Command is set.
type Options struct {
	Name         string
	MessageBytes int // the largest message that the app may send; 16 MiB if zero
	Log          *slog.Logger
	// Protocol is the revision that the app speaks. If it is empty, Postern finds out.
	Protocol string

	URL    string
	Header http.Header
	// Socket is a Unix socket to connect to, in place of the URL's host.
	Socket string
	// Locate finds an app that moves, before each message. A nil call asks only for the launch.
	Locate  func(context.Context, *upstream.Call) (Endpoint, error)
	RootCAs *x509.CertPool
	// Authorize, if set, adds credentials to the requests, each of which has [upstream.CallOf].
	Authorize func(http.RoundTripper) http.RoundTripper
	// SSE goes straight to the HTTP+SSE transport of 2024, which is otherwise tried last.
	SSE bool

	Command []string
	Env     []string // NAME=value, added to PATH, HOME and the locale, proxy and certificate variables
	Dir     string
	// Sandbox runs Command confined, with an Env and a Dir of its own. Without one, the child has all of this process's rights.
	Sandbox *sandbox.Sandbox
	// HungAfter is how long a child that has calls may leave a ping unanswered before it is restarted; a minute if zero.
	HungAfter time.Duration
	// Mask hides secrets in what the child writes to stderr, before that is logged.
	Mask func(string) string

	chatter *stdio.Chatter
}

// Endpoint is where an app listens now.
type Endpoint struct {
	URL    string
	Header http.Header
	Launch string
	// Secrets are credentials in Header that change, so that the proxy cannot
	// know them. They are masked in the app's answers.
	Secrets []string
}

// New returns an upstream, and reaches for the app only once it is used.
func New(options Options) (upstream.Upstream, error) {
	a := newApp(&options)
	switch hasURL := options.URL != ""; {
	case len(options.Command) > 0 && !hasURL && options.Locate == nil:
		unconfined := &sandbox.Sandbox{Args: options.Command, Env: options.Env, Dir: options.Dir, Off: true}
		child := stdio.Command{Sandbox: cmp.Or(options.Sandbox, unconfined), Log: options.Log, Mask: options.Mask, Chatter: options.chatter}
		a.transport = newStdioTransport(options, child.Start, withoutQuestions)
	case len(options.Command) == 0 && hasURL != (options.Locate != nil):
		client := newHTTPClient(options)
		a.sse = newSSETransport(client)
		a.transport = &streamableTransport{client: client}
		if options.SSE {
			a.transport = a.sse
		}
		a.locate = options.Locate
	default:
		return nil, errors.New("an MCP upstream needs either a url or a command")
	}
	return a, nil
}

// InProcess makes an upstream of an adapter's server. Every request tells it
// who is calling, under [upstream.CallKey] in _meta.
func InProcess(server *sdk.Server, options Options) upstream.Upstream {
	options.Protocol = wire.Modern
	a := newApp(&options)
	server.AddReceivingMiddleware(surviving(options.Log))
	a.transport = newStdioTransport(options, inProcess(server), withCall)
	return a
}

// app routes each message by the eras of its client and of the app.
type app struct {
	transport transport
	sse       *sseTransport // the fallback of an app with a URL
	protocol  string        // see [Options.Protocol]
	locate    func(context.Context, *upstream.Call) (Endpoint, error)
	log       *slog.Logger

	lastID    atomic.Int64 // of the requests sent to the app
	detector  detector
	pool      *pool
	suspended suspendedCalls
	clients   *legacyClients
}

func newApp(options *Options) *app {
	options.MessageBytes = cmp.Or(options.MessageBytes, defaultMessageBytes)
	if options.Mask == nil {
		options.Mask = func(text string) string { return text }
	}
	options.Log = cmp.Or(options.Log, slog.Default()).With("upstream", options.Name)
	options.chatter = stdio.NewChatter(options.Log)
	a := &app{protocol: options.Protocol, log: options.Log, pool: newPool(), clients: newLegacyClients()}
	// An upstream session outlives a restart of Postern, and must not see an id twice.
	// The ids below these are left to the transports' own requests.
	a.lastID.Store(1<<30 + rand.Int64N(1<<29))
	return a
}

func (a *app) Send(ctx context.Context, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	return a.inEra(ctx, from, message, to, func(e *era) error {
		switch modern := wire.IsModern(from.Revision); {
		case modern && e.modern:
			return a.exchange(ctx, target{transport: e.transport, revision: wire.Modern, from: from}, message, to)
		case modern:
			return a.sendToLegacy(ctx, e, from, message, to)
		case message.Method == wire.Initialize && e.legacy:
			return a.initialize(ctx, e, from, message, to)
		case hasOwnSession(e, from):
			return a.sendInOwnSession(ctx, e, from, message, to)
		case e.modern:
			return a.sendToModern(ctx, e, from, message, to)
		default:
			return a.sendPooled(ctx, e, from, message, to)
		}
	})
}

func (a *app) Listen(ctx context.Context, from *upstream.Client, to upstream.Receiver) error {
	return a.inEra(ctx, from, wire.Message{}, to, func(e *era) error {
		switch {
		case hasOwnSession(e, from):
			return e.transport.listen(ctx, ownTarget(e, from), to)
		case e.modern:
			return a.listenToModern(ctx, e, from, to)
		default:
			return a.inSession(ctx, e, from, legacySessionKey(from), func(s *session) error { return s.listen(ctx, to) })
		}
	})
}

func (a *app) End(ctx context.Context, from *upstream.Client) error {
	a.clients.forget(from)
	a.pool.remove(legacySessionKey(from))
	if from.Session == "" {
		return nil
	}
	return a.inEra(ctx, from, wire.Message{}, nil, func(e *era) error {
		if !hasOwnSession(e, from) {
			return nil
		}
		return e.transport.end(ctx, ownTarget(e, from))
	})
}

func (a *app) Launch(ctx context.Context) (string, error) {
	if child, ok := a.transport.(*stdioTransport); ok {
		return child.launch(ctx)
	}
	if a.locate == nil {
		return "", nil
	}
	endpoint, err := a.locate(ctx, nil)
	if err != nil {
		return "", notSent(err)
	}
	return endpoint.Launch, nil
}

func (a *app) Close() error {
	a.suspended.cancelAll()
	a.pool.close()
	a.transport.close()
	if a.sse != nil {
		a.sse.close()
	}
	return nil
}
