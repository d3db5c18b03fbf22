package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"
)

const (
	maxConnections = 512 // for each listener; more wait their turn
	dialTimeout    = 30 * time.Second
)

var (
	errUnlisted = errors.New("it is not in this upstream's sandbox.network")
	errPrivate  = errors.New("it resolves to an address that is not public, and is not in this upstream's sandbox.network")
)

// Proxy connects a child to the hosts on its list.
type Proxy struct {
	Hosts Hosts
	Log   *slog.Logger
	// Outer is the proxy that Postern itself must use for a URL, or nil.
	Outer func(*url.URL) (*url.URL, error)

	resolver *net.Resolver
}

// Serve is an HTTP proxy, for CONNECT and for plain requests, until ctx ends.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	direct := &http.Transport{DialContext: p.dial, DisableCompression: true, MaxIdleConns: maxConnections, IdleConnTimeout: time.Minute}
	defer direct.CloseIdleConnections()
	logged := rate.Sometimes{First: 20, Interval: 10 * time.Second}
	fail := func(w http.ResponseWriter, r *http.Request, err error) {
		status := http.StatusBadGateway
		if errors.Is(err, errUnlisted) || errors.Is(err, errPrivate) {
			status = http.StatusForbidden
			logged.Do(func() {
				p.Log.Warn("the sandbox refused a connection", "host", fmt.Sprintf("%.255s", r.URL.Host), "cause", err)
			})
		}
		http.Error(w, fmt.Sprintf("Postern did not connect to %s: %v", r.URL.Host, err), status)
	}
	server := &http.Server{
		ReadHeaderTimeout: dialTimeout, MaxHeaderBytes: 64 << 10, BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			outer, err := p.admit(r)
			if err == nil && r.Method == http.MethodConnect {
				err = p.tunnel(w, r, outer)
			} else if err == nil {
				transport := direct
				if outer != nil {
					transport = &http.Transport{Proxy: http.ProxyURL(outer), DisableCompression: true, DisableKeepAlives: true}
				}
				relay := httputil.ReverseProxy{Rewrite: keepQuery, Transport: transport, FlushInterval: -1, ErrorHandler: fail}
				relay.ServeHTTP(w, r)
			}
			if err != nil {
				fail(w, r, err)
			}
		}),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	_ = server.Serve(netutil.LimitListener(listener, maxConnections)) // it ends with ctx
}

// keepQuery undoes ReverseProxy's dropping of parameters that Go cannot parse.
func keepQuery(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery }

// admit checks a request's host, and returns the outer proxy to send it through, if any.
func (p *Proxy) admit(r *http.Request) (outer *url.URL, err error) {
	target := url.URL{Scheme: cmp.Or(r.URL.Scheme, "https"), Host: r.URL.Host}
	port, err := strconv.ParseUint(cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]), 10, 16)
	if err != nil || !p.Hosts.lists(target.Hostname(), uint16(port)) {
		return nil, errUnlisted
	}
	if p.Outer == nil {
		return nil, nil
	}
	if outer, err = p.Outer(&target); err != nil {
		return nil, errors.New("Postern's own proxy variable is not a URL") //nolint:staticcheck // a name
	} else if outer == nil {
		return nil, nil
	}
	// The outer proxy resolves the name for itself, and may be the only one that can.
	addresses, _ := p.resolver.LookupNetIP(r.Context(), "ip", target.Hostname())
	for _, address := range addresses {
		if !p.Hosts.mayResolveTo(netip.AddrPortFrom(address, uint16(port))) {
			return nil, errPrivate
		}
	}
	return outer, nil
}

// dial judges the address that is being dialled, so that no DNS answer can get around the check.
func (p *Proxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Resolver: p.resolver, Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); err != nil || !p.Hosts.mayResolveTo(target) {
			return errPrivate
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, outer *url.URL) (err error) {
	var host net.Conn
	var fromHost io.Reader
	if outer != nil {
		host, fromHost, err = connectThrough(r.Context(), outer, r.URL.Host)
	} else {
		host, err = p.dial(r.Context(), "tcp", r.URL.Host)
		fromHost = host
	}
	if err != nil {
		return err
	}
	child, fromChild, err := http.NewResponseController(w).Hijack()
	if err != nil {
		host.Close()
		return err
	}
	_, _ = io.WriteString(child, "HTTP/1.1 200 OK\r\n\r\n") // join finds a broken connection
	join(r.Context(), child, fromChild, host, fromHost)
	return nil
}

func connectThrough(ctx context.Context, outer *url.URL, target string) (net.Conn, io.Reader, error) {
	dial, port := (&net.Dialer{Timeout: dialTimeout}).DialContext, "80"
	if outer.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(outer.Hostname(), cmp.Or(outer.Port(), port)))
	if err != nil {
		return nil, nil, err
	}
	defer time.AfterFunc(dialTimeout, func() { conn.Close() }).Stop()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if outer.User != nil {
		password, _ := outer.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(outer.User.Username()+":"+password)))
	}
	_ = request.Write(conn) // the read fails too
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy at %s answered %s", outer.Host, response.Status)
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, reader, nil
}

// Forward connects each of a listener's connections to one of [Hosts.Forwarded], until ctx ends.
func (p *Proxy) Forward(ctx context.Context, listener net.Listener, port uint16) {
	listener = netutil.LimitListener(listener, maxConnections)
	context.AfterFunc(ctx, func() { listener.Close() })
	for ctx.Err() == nil {
		child, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, unless ctx has ended
			continue
		}
		go func() {
			defer child.Close()
			for _, loopback := range []string{"127.0.0.1:", "[::1]:"} {
				if host, err := p.dial(ctx, "tcp", fmt.Sprint(loopback, port)); err == nil {
					join(ctx, child, child, host, host)
					return
				}
			}
		}()
	}
}

// join copies both ways until the host has no more to say.
func join(ctx context.Context, child net.Conn, fromChild io.Reader, host net.Conn, fromHost io.Reader) {
	defer child.Close()
	defer host.Close()
	defer context.AfterFunc(ctx, func() { host.Close() })()
	go func() {
		_, _ = io.Copy(host, fromChild)
		if half, ok := host.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(child, fromHost)
}
