// Package openapi serves a REST app as an upstream. Each operation of its OpenAPI document is a tool.
//
// A document is read once into a catalog of operations (catalog.go, operation.go), and then dropped. A call
// becomes one HTTP request (request.go, body.go), and the app's answer becomes the tool's result (answer.go).
package openapi

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/url"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

const defaultMessageBytes = 16 << 20

// Options describes a REST app. Exactly one of Document, DocumentURL and Routes is set.
type Options struct {
	Name    string
	URL     string // every request goes below it
	Socket  string // a Unix socket to connect to, in place of the URL's host
	RootCAs *x509.CertPool

	Document    []byte
	DocumentURL string // read when the tools are first needed
	Routes      []Route
	Filter      Filter

	// Credentials wraps the transport of requests to URL's origin. [upstream.CallOf] names the
	// caller of each, and is nil for Postern's own. An error of its making comes out of Send as it is.
	Credentials func(next http.RoundTripper) http.RoundTripper
	// No argument may set these.
	CredentialHeaders, CredentialQuery []string

	MessageBytes int // the largest answer; 16 MiB if zero
	Version      string
	Mask         func(string) string // for the log
	Log          *slog.Logger
}

// App is the upstream of one REST app.
type App struct {
	// The embedded server has no tools, and answers all but their list and their calls. Those
	// are answered here, so that arguments keep every digit and a failure keeps its type.
	upstream.Upstream

	base   *url.URL
	client *client
	source *source
	limit  int
}

// New reads a document that is at hand, and reaches for the app only once it is used.
func New(options Options) (*App, error) {
	base, err := url.Parse(options.URL)
	if err != nil || base.Host == "" {
		return nil, errors.New("url must be the address below which the app's API lies, such as http://127.0.0.1:3000/api/v1")
	}
	options.Log = cmp.Or(options.Log, slog.Default())
	if options.Mask == nil {
		options.Mask = func(text string) string { return text }
	}
	a := &App{base: base, client: newClient(base, &options), limit: cmp.Or(options.MessageBytes, defaultMessageBytes)}
	if a.source, err = newSource(base, a.client, options); err != nil {
		return nil, err
	}
	server := sdk.NewServer(&sdk.Implementation{Name: options.Name, Version: options.Version},
		&sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	a.Upstream = mcp.InProcess(server, mcp.Options{Name: options.Name, Log: options.Log})
	return a, nil
}

// Send implements [upstream.Upstream].
func (a *App) Send(ctx context.Context, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if !wire.IsRequest(message) || message.Method != wire.ListTools && message.Method != wire.CallTool {
		return a.Upstream.Send(ctx, from, message, to)
	}
	tools, err := a.source.catalog(ctx, message.Method == wire.ListTools)
	if err != nil {
		return notSent(err)
	}
	result := wire.Object{}.With("tools", tools.list)
	if message.Method == wire.CallTool {
		params := wire.ObjectOf(message.Params)
		op := tools.byName[params.String("name")]
		if op == nil {
			return to.Receive(wire.Errorf(wire.CodeInvalidParams, "Unknown tool: %.200q", params.String("name")).Response(message.ID))
		}
		if result, err = a.call(upstream.WithCall(ctx, &from.Call), tools, op, params.Object("arguments"), from.Trace); err != nil {
			return err
		}
	}
	if wire.IsModern(from.Revision) {
		result = wire.Completed(message.Method, result)
	}
	return to.Receive(wire.Message{ID: message.ID, Result: result.Bytes()})
}

func (a *App) call(ctx context.Context, tools *catalog, op *operation, arguments wire.Object, trace http.Header) (wire.Object, error) {
	request, err := tools.request(ctx, a.base, op, arguments)
	if err != nil {
		return toolResult(true, textBlock("Nothing was sent: "+err.Error()+".")), nil
	}
	for name, values := range trace {
		request.Header[name] = values
	}
	response, err := a.client.do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return answer{response, op, a.limit, tools.report.BasePathAdvice}.result(ctx)
}

// Report reads the document if that is still to do, and says what became of its operations.
func (a *App) Report(ctx context.Context) (Report, error) {
	tools, err := a.source.catalog(ctx, false)
	if err != nil {
		return Report{}, err
	}
	return tools.report, nil
}

// Reach finds out whether the app is up, which its list of tools does not show. Any status will do.
func (a *App) Reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, a.base.String(), nil)
	if err != nil {
		return err
	}
	response, err := a.client.do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Close implements [upstream.Upstream].
func (a *App) Close() error {
	a.client.close()
	return a.Upstream.Close()
}
