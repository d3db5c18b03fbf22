package connlimit

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
)

func TestWhoseConnectionIsClosed(t *testing.T) {
	for name, c := range map[string]struct{ come, closed []string }{
		"the address with the most": {
			[]string{"192.0.2.1", "192.0.2.2", "192.0.2.2", "192.0.2.3", "192.0.2.2"}, []string{"192.0.2.2", "192.0.2.2"},
		},
		"of equals, the first": {
			[]string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4", "192.0.2.5"}, []string{"192.0.2.1", "192.0.2.2"},
		},
		"a /64 is one address": {
			[]string{"2001:db8:1::1", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4"}, []string{"2001:db8::1", "2001:db8::2"},
		},
	} {
		var closed []string
		l := New(Limits{Max: 100, Strangers: 3}, func(address string) { closed = append(closed, address) })
		var conns []*conn
		for _, address := range c.come {
			conns = append(conns, l.add(new(net.TCPConn), netip.MustParseAddr(address)))
		}
		if !slices.Equal(closed, c.closed) || l.Open() != 3 {
			t.Errorf("%s: closed %v and kept %d, want %v and 3", name, closed, l.Open(), c.closed)
		}
		for _, each := range slices.Concat(conns, conns) {
			each.Close()
		}
		if l.open != 0 || l.weight != 0 || len(l.strangers) != 0 {
			t.Errorf("%s: left over: %d open, weighing %d, at %d addresses", name, l.open, l.weight, len(l.strangers))
		}
	}
}

func TestAQuickRequestLeavesAStalledOnesBytesCounted(t *testing.T) {
	l := New(Limits{Max: 100, Strangers: 100}, func(string) {})
	c := l.add(new(net.TCPConn), netip.MustParseAddr("192.0.2.1"))
	server := new(http.Server)
	request := func(path string) {
		server.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(server.ConnContext(t.Context(), c), http.MethodGet, path, nil))
	}
	var stalled int
	server.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stalls" {
			c.change(func() { c.bytes += 16 * bytesPerShare })
			request("/quick")
			stalled = l.weight
		}
	})
	l.Guard(server, nil)
	if request("/stalls"); stalled != 17 || l.weight != 1 {
		t.Errorf("the connection weighed %d and then %d, want 17 and 1", stalled, l.weight)
	}
}
