package openapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

const maxRedirects = 5

var errBrokeOff = errors.New("the connection broke before it answered, so the request may have arrived. Find out whether it did before you repeat it")

// client sends each request at most once, and the app's credentials only to the app.
type client struct {
	base       *url.URL
	app, other http.Client // the other fetches a document from elsewhere
	transports []*http.Transport
	userAgent  string
}

func newClient(base *url.URL, options *Options) *client {
	c := &client{base: base, userAgent: strings.TrimSuffix("Postern/"+options.Version, "/")}
	c.app = http.Client{Transport: c.newTransport(options, options.Socket)}
	c.other = http.Client{Transport: c.newTransport(options, "")}
	if options.Credentials != nil {
		c.app.Transport = options.Credentials(c.app.Transport)
	}
	return c
}

func (c *client) newTransport(options *Options, socket string) http.RoundTripper {
	transport := mcp.NewHTTPTransport(socket, options.RootCAs)
	transport.DisableCompression = false
	// Go repeats a GET, or any request with an Idempotency-Key, when a reused connection
	// breaks. It asks for the proxy before each attempt, which is where that can be stopped.
	proxy := transport.Proxy
	transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if written, _ := r.Context().Value(writtenKey{}).(*atomic.Bool); written != nil && written.Load() {
			return nil, errBrokeOff
		}
		return proxy(r)
	}
	c.transports = append(c.transports, transport)
	return onceTransport{transport}
}

type writtenKey struct{}

// onceTransport knows whether a request that failed may have arrived.
type onceTransport struct{ next http.RoundTripper }

func (t onceTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	var connected, written atomic.Bool
	ctx, stop := context.WithCancelCause(context.WithValue(r.Context(), writtenKey{}, &written))
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { written.Store(true) },
		GotConn: func(httptrace.GotConnInfo) {
			// Over HTTP/2 Go repeats any request whose stream is reset with PROTOCOL_ERROR, and asks for no proxy first.
			if connected.Store(true); written.Load() {
				stop(errBrokeOff)
			}
		},
	})
	response, err := t.next.RoundTrip(r.WithContext(ctx))
	switch {
	case err == nil:
		return response, nil
	case !connected.Load():
		return nil, notSent(mcp.ConnectionError(err))
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, errBrokeOff
}

// checkRedirect stays within the origin. It also keeps a write from turning into a GET, whose success would pass for its own.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if first := via[0]; len(via) > maxRedirects || next.Method != first.Method || !sameOrigin(next.URL, first.URL) {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer")
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) && a.User == nil
}

// do returns errors without the URL, which may hold a key.
func (c *client) do(request *http.Request) (*http.Response, error) {
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", c.userAgent)
	}
	sender := c.other
	if sameOrigin(request.URL, c.base) {
		sender = c.app
	}
	redirected := false
	sender.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		redirected = true
		return checkRedirect(next, via)
	}
	response, err := sender.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if redirected && errors.Is(err, upstream.ErrNotSent) {
		err = fmt.Errorf("it answered with a redirect, and then %s", err.Error())
	}
	return response, err
}

func (c *client) close() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

// unsent marks an error as [upstream.ErrNotSent] without changing its text.
type unsent struct{ error }

func notSent(err error) error       { return unsent{err} }
func (u unsent) Unwrap() error      { return u.error }
func (unsent) Is(target error) bool { return target == upstream.ErrNotSent }
