// Package direct sends small plain-HTTP requests on the caller's own goroutine.
//
// [http.Transport] hands each request to two goroutines of its connection. For
// an app on the same machine that is a large part of a call's cost, and of an
// open stream's memory. net/http still writes and parses every message.
package direct

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync/atomic"
)

const (
	// A larger body may fill the socket while the server, which has already answered, reads no more.
	maxBodyBytes   = 16 << 10
	maxHeaderBytes = 1 << 20
)

// Transport is an [http.RoundTripper]. It never sends a request twice.
type Transport struct {
	others *http.Transport
	idle   pool
}

// New returns a transport with the dialer, proxy rules and idle limits of
// others, which also takes every request that is large, proxied or HTTPS.
func New(others *http.Transport) *Transport {
	return &Transport{others: others, idle: pool{most: others.MaxIdleConnsPerHost, timeout: others.IdleConnTimeout}}
}

// CloseIdleConnections closes the connections that carry no request.
func (t *Transport) CloseIdleConnections() {
	t.others.CloseIdleConnections()
	t.idle.closeWhere(func(*conn) bool { return true })
}

func (t *Transport) takes(r *http.Request) bool {
	if r.URL.Scheme != "http" || r.URL.Port() == "" || r.ContentLength > maxBodyBytes || r.Body != nil && r.GetBody == nil {
		return false
	}
	proxy, err := t.others.Proxy(r)
	return proxy == nil && err == nil
}

// RoundTrip sends one request.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !t.takes(r) {
		return t.others.RoundTrip(r)
	}
	ctx := r.Context()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c := t.idle.get(r.URL.Host)
	if c == nil {
		dialled, err := t.others.DialContext(ctx, "tcp", r.URL.Host)
		if err != nil {
			return nil, err
		}
		c = newConn(dialled, r.URL.Host)
	}
	b := &body{ctx: ctx, conn: c, idle: &t.idle, unwatch: context.AfterFunc(ctx, func() { c.Close() })}
	response, err := c.exchange(r)
	if err != nil {
		b.finish(false)
		return nil, b.explain(err)
	}
	b.reader, b.reusable = response.Body, !response.Close
	if response.Body == http.NoBody {
		b.finish(b.reusable)
	} else {
		response.Body = b
	}
	return response, nil
}

type conn struct {
	net.Conn
	host  string
	limit io.LimitedReader
	in    *bufio.Reader
	out   *bufio.Writer
	since int64 // when it became idle, in Unix nanoseconds
}

func newConn(dialled net.Conn, host string) *conn {
	c := &conn{Conn: dialled, host: host, limit: io.LimitedReader{R: dialled}}
	// Without ReadFrom, which would send the body in a packet of its own.
	c.in, c.out = bufio.NewReader(&c.limit), bufio.NewWriter(struct{ io.Writer }{dialled})
	return c
}

func (c *conn) exchange(r *http.Request) (*http.Response, error) {
	if err := errors.Join(r.Write(c.out), c.out.Flush()); err != nil {
		return nil, err
	}
	c.limit.N = maxHeaderBytes
	for {
		response, err := http.ReadResponse(c.in, r)
		if err != nil || response.StatusCode >= http.StatusOK {
			c.limit.N = math.MaxInt64
			return response, err
		}
	}
}

// body gives its connection back once it has been read to its end.
type body struct {
	ctx      context.Context
	conn     *conn
	idle     *pool
	unwatch  func() bool
	reader   io.Reader
	reusable bool
	ended    bool // only Read uses it
	finished atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.reader.Read(p)
	if b.ended = errors.Is(err, io.EOF); b.ended {
		b.finish(b.reusable)
	} else if err != nil {
		err = b.explain(err)
	}
	return n, err
}

// Close may be called during a Read, and ends it.
func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(reuse bool) {
	if b.finished.Swap(true) {
		return
	}
	// Bytes beyond the response would be taken for the answer to someone else's request.
	if b.unwatch() && reuse && b.conn.in.Buffered() == 0 {
		b.idle.put(b.conn)
	} else {
		b.conn.Close()
	}
}

func (b *body) explain(err error) error {
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	return err
}
