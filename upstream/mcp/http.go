package mcp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp/internal/direct"
)

const (
	dialTimeout   = 10 * time.Second
	maxIdleConns  = 256
	maxRedirects  = 3
	maxRetryAfter = 7 * 24 * time.Hour
	jsonType      = "application/json"
	eventsType    = "text/event-stream"
)

// httpClient makes HTTP requests to the app. Nothing of the client's own request goes into them.
type httpClient struct {
	http    http.Client
	conns   *direct.Transport
	locate  func(context.Context, *upstream.Call) (Endpoint, error)
	limit   int
	cookies *cookieJars
}

func newHTTPClient(options Options) *httpClient {
	client := &httpClient{locate: options.Locate, limit: options.MessageBytes, cookies: newCookieJars()}
	if client.locate == nil {
		fixed := Endpoint{URL: options.URL, Header: options.Header}
		client.locate = func(context.Context, *upstream.Call) (Endpoint, error) { return fixed, nil }
	}
	client.http.CheckRedirect = stayOnOrigin
	client.conns = direct.New(NewHTTPTransport(options.Socket, options.RootCAs))
	if client.http.Transport = client.conns; options.Authorize != nil {
		client.http.Transport = options.Authorize(client.conns)
	}
	return client
}

// NewHTTPTransport returns a pool of connections to an app, over a Unix socket if one is named.
func NewHTTPTransport(socket string, roots *x509.CertPool) *http.Transport {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: maxIdleConns,
		// An answer that waits for memory is buffered this far.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10},
		// Node and uvicorn close an idle connection after five seconds. A call
		// sent at that moment is lost, and may not be sent again.
		IdleConnTimeout: 4 * time.Second,
	}
	if dial := transport.DialContext; socket != "" {
		transport.Proxy = http.ProxyURL(nil)
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, "unix", socket) }
	}
	return transport
}

// stayOnOrigin follows the likes of /mcp to /mcp/, but takes the app's credentials nowhere else.
func stayOnOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0]; len(via) > maxRedirects || next.Method != first.Method || !sameOrigin(next.URL, first.URL) {
		return http.ErrUseLastResponse
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// httpRequest is one request to the app.
type httpRequest struct {
	method string
	url    string // if not the endpoint's own
	header http.Header
	body   []byte
	opens  bool // it may open a session, which starts without cookies
}

func (c *httpClient) do(ctx context.Context, dest target, r httpRequest) (httpResponse, error) {
	if ctx.Err() != nil {
		return httpResponse{}, notSent(context.Cause(ctx))
	}
	endpoint, err := c.locate(ctx, &dest.from.Call)
	if err != nil {
		return httpResponse{}, notSent(err)
	}
	if r.url == "" {
		r.url = endpoint.URL
	}
	request, err := http.NewRequestWithContext(upstream.WithCall(ctx, &dest.from.Call), r.method, r.url, bytes.NewReader(r.body))
	if err != nil {
		return httpResponse{}, notSent(errors.New("its url is not valid"))
	}
	maps.Copy(r.header, endpoint.Header)
	request.Header = r.header
	jar := cookieKeyOf(dest.from, dest.session)
	if cookies := c.cookies.header(jar, dest.cookies); cookies != "" && !r.opens {
		request.Header = r.header.Clone()
		request.Header.Set("Cookie", strings.Join(append(request.Header["Cookie"], cookies), "; "))
	}
	if host := r.header["Host"]; len(host) > 0 {
		request.Host = host[0]
	}
	response, err := c.http.Do(request) //nolint:bodyclose // the caller closes it
	if err != nil {
		return httpResponse{}, ConnectionError(err)
	}
	if set := response.Cookies(); len(set) > 0 {
		if r.opens {
			jar = cookieKeyOf(dest.from, response.Header.Get(wire.HeaderSession))
		}
		c.cookies.update(jar, dest.cookies, set)
	}
	// Postern asks for no compression, but some front proxies apply it all the same.
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		response.Body, response.ContentLength = &gzipBody{ReadCloser: response.Body}, -1
	}
	return httpResponse{Response: response, limit: c.limit, secrets: slices.Concat(endpoint.Secrets, upstream.SecretsOf(response))}, nil
}

// ConnectionError explains why an HTTP request got no response. It leaves out the URL, which may hold a key.
func ConnectionError(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if errors.Is(err, upstream.ErrNotSent) {
		return err
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return notSent(fmt.Errorf("it cannot be reached (%w). Check that the app is running and that its url is right", failed.Err))
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return notSent(fmt.Errorf("%w. If it has a private CA, set ca_file", err))
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return notSent(errors.New("it speaks plain HTTP. Start its url with http://"))
	}
	return fmt.Errorf("the connection broke before it answered: %w", err)
}
