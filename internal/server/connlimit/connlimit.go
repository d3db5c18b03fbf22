// Package connlimit bounds a server's open connections. Past a limit it closes
// the oldest connection of the stranger who holds the most, so that a flood
// from one address shuts out nobody, not even a good caller at that address.
package connlimit

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
)

// Parsed, this many bytes of headers can take as much memory as a connection does.
const bytesPerShare = 4 << 10

// Limits says how many connections may be open.
type Limits struct {
	Max int
	// Strangers bounds those on which nobody has signed in. One of them counts
	// again for each further request under way, and each 4 KiB yet to be answered.
	Strangers int
}

// Limiter keeps count of one listener's connections.
type Limiter struct {
	limits  Limits
	evicted func(address string)

	mu        sync.Mutex
	accepted  uint64
	open      int
	weight    int // of all strangers
	strangers map[netip.Addr]*stranger
	vouched   map[string]int // by caller
}

// stranger is an IPv4 address or an IPv6 /64, with its connections that nobody has vouched for.
type stranger struct {
	network netip.Addr
	weight  int
	conns   list.List // oldest first
}

func (s *stranger) oldest() *conn { return s.conns.Front().Value.(*conn) }

type conn struct {
	net.Conn
	limiter *Limiter
	address netip.Addr
	number  uint64
	exempt  atomic.Bool // it no longer counts as a stranger's

	// Guarded by limiter.mu.
	of                      *stranger
	entry                   *list.Element
	requests, bytes, weight int
	closed                  bool
	caller                  string // who vouched for it
}

// New returns a limiter, which tells evicted of each connection that it closes.
func New(limits Limits, evicted func(address string)) *Limiter {
	return &Limiter{limits: limits, evicted: evicted, strangers: map[netip.Addr]*stranger{}, vouched: map[string]int{}}
}

// Open is the number of open connections.
func (l *Limiter) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

type connKey struct{}

// Guard puts a server under the limits, and returns the listener for it to serve on.
func (l *Limiter) Guard(server *http.Server, tcp net.Listener) net.Listener {
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if secured, ok := c.(*tls.Conn); ok {
			c = secured.NetConn()
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c := strangersConn(r); c != nil {
			c.change(func() { c.requests++ })
			defer c.change(func() {
				// Over HTTP/2, one quick request must not clear the bytes of those that stall.
				if c.requests--; c.requests == 0 {
					c.bytes = 0
				}
			})
		}
		next.ServeHTTP(w, r)
	})
	return listener{tcp, l}
}

// Vouch says that a request has signed in. Its connection is then never closed
// to make room, unless the caller has half of all that there may be.
func Vouch(r *http.Request, caller string) {
	if c := strangersConn(r); c != nil {
		l := c.limiter
		l.mu.Lock()
		defer l.mu.Unlock()
		if !c.exempt.Load() && 2*l.vouched[caller] < l.limits.Max {
			l.exempt(c)
			l.vouched[caller]++
			c.caller = caller
		}
	}
}

func strangersConn(r *http.Request) *conn {
	if c, ok := r.Context().Value(connKey{}).(*conn); ok && !c.exempt.Load() {
		return c
	}
	return nil
}

type listener struct {
	net.Listener
	limiter *Limiter
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peer, _ := accepted.RemoteAddr().(*net.TCPAddr) // nil gives the zero address
	return l.limiter.add(accepted, peer.AddrPort().Addr().Unmap().WithZone("")), nil
}

func (l *Limiter) add(accepted net.Conn, address netip.Addr) *conn {
	c, network := &conn{Conn: accepted, limiter: l, address: address}, address
	if address.Is6() {
		network = netip.PrefixFrom(address, 64).Masked().Addr()
	}
	c.change(func() {
		if c.of = l.strangers[network]; c.of == nil {
			c.of = &stranger{network: network}
			l.strangers[network] = c.of
		}
		l.open++
		l.accepted++
		c.number, c.entry = l.accepted, c.of.conns.PushBack(c)
	})
	return c
}

func (c *conn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 && !c.exempt.Load() {
		c.change(func() { c.bytes += n })
	}
	return n, err
}

// CloseWrite lets net/http finish an answer to a client that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) Close() error {
	c.limiter.mu.Lock()
	c.limiter.forget(c)
	c.limiter.mu.Unlock()
	return c.Conn.Close()
}

// change alters what a stranger's connection holds, and then makes room for it.
func (c *conn) change(alter func()) {
	l := c.limiter
	l.mu.Lock()
	if !c.exempt.Load() {
		alter()
		l.weigh(c, max(c.requests, 1)+c.bytes/bytesPerShare)
	}
	var evicted []*conn
	for len(l.strangers) > 0 && (l.weight > l.limits.Strangers || l.open > l.limits.Max) {
		oldest := l.heaviest().oldest()
		l.forget(oldest)
		evicted = append(evicted, oldest)
	}
	l.mu.Unlock()
	for _, each := range evicted {
		each.Conn.Close()
		l.evicted(each.address.String())
	}
}

func (l *Limiter) weigh(c *conn, weight int) {
	l.weight += weight - c.weight
	c.of.weight += weight - c.weight
	c.weight = weight
}

// heaviest takes, of equals, the one who came first.
func (l *Limiter) heaviest() (found *stranger) {
	for _, s := range l.strangers {
		if found == nil || s.weight > found.weight || s.weight == found.weight && s.oldest().number < found.oldest().number {
			found = s
		}
	}
	return found
}

func (l *Limiter) exempt(c *conn) {
	if c.exempt.Swap(true) {
		return
	}
	l.weigh(c, 0)
	if c.of.conns.Remove(c.entry); c.of.conns.Len() == 0 {
		delete(l.strangers, c.of.network)
	}
}

func (l *Limiter) forget(c *conn) {
	if l.exempt(c); !c.closed {
		c.closed = true
		l.open--
		if l.vouched[c.caller]--; l.vouched[c.caller] <= 0 {
			delete(l.vouched, c.caller)
		}
	}
}
