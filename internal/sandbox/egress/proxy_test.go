package egress

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

func hosts(t *testing.T, entries string) (list Hosts) {
	for entry := range strings.FieldsSeq(entries) {
		var h Host
		if err := h.UnmarshalText([]byte(entry)); err != nil {
			t.Fatalf("%s: %v", entry, err)
		}
		list = append(list, h)
	}
	return list
}

func TestWhatAListAdmits(t *testing.T) {
	list := hosts(t, "API.example.com *.example.org db.example.com:443 10.1.0.0/16 [fd00::1]:443 localhost:5432")
	for name, want := range map[string]bool{
		"api.example.com": true, "Api.Example.Com.": true, "a.b.example.org": true, "db.example.com": true, "10.1.2.3": true, "::ffff:10.1.2.3": true, "fd00::1": true,
		"example.org": false, "evilexample.org": false, "api.example.com.evil.test": false, "x.api.example.com": false, "10.2.0.1": false, "localhost": false, "127.0.0.1": false, "": false,
	} {
		if list.lists(name, 443) != want {
			t.Errorf("%q is listed: %t", name, !want)
		}
	}
	for target, want := range map[string]bool{
		"93.184.216.34:443": true, "10.1.2.3:80": true, "127.0.0.1:5432": true,
		"127.0.0.1:8780": false, "[::1]:80": false, "0.0.0.0:5432": false, "169.254.0.7:80": false, "192.168.0.1:443": false, "[::ffff:10.2.0.1]:80": false,
	} {
		if list.mayResolveTo(netip.MustParseAddrPort(target)) != want {
			t.Errorf("a name may resolve to %s: %t", target, !want)
		}
	}
	for _, entry := range []string{"", "*", "https://example.com", "example.com/path", "a.*.com", "example.com:0", "example.com:70000", "a b", "127.1"} {
		if new(Host).UnmarshalText([]byte(entry)) == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

// toLoopback resolves every name to 127.0.0.1, as a hostile name server could.
func toLoopback(t *testing.T) *net.Resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // it ends with conn
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
		}
		reply.Authoritative = true
		_ = w.WriteMsg(reply)
	}))
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
}

func serve(t *testing.T, entries string, outer *url.URL) *url.URL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Hosts: hosts(t, entries), Log: slog.New(slog.DiscardHandler), resolver: toLoopback(t), Outer: func(*url.URL) (*url.URL, error) { return outer, nil }}
	go p.Serve(t.Context(), listener)
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}
}

func TestOnlyListedHostsAtListedAddressesAreReached(t *testing.T) {
	for _, newApp := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		var calls atomic.Int32
		app := newApp(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			_, _ = io.WriteString(w, r.URL.RawQuery)
		}))
		defer app.Close()
		const both = "example.com 127.0.0.1"
		for _, c := range []struct {
			name    string
			proxy   *url.URL
			reached bool
		}{
			{"the name and its private address", serve(t, both, nil), true},
			{"the name alone", serve(t, "example.com", nil), false},
			{"the address alone", serve(t, "127.0.0.1", nil), false},
			{"another port", serve(t, "example.com:1 127.0.0.1", nil), false},
			{"an outer proxy", serve(t, both, serve(t, both, nil)), true},
			{"an outer proxy that refuses", serve(t, both, serve(t, "other.test", nil)), false},
			{"an outer proxy, and the name alone", serve(t, "example.com", serve(t, both, nil)), false},
		} {
			transport := app.Client().Transport.(*http.Transport).Clone()
			transport.Proxy, transport.DialContext, transport.DisableKeepAlives = http.ProxyURL(c.proxy), nil, true
			var body []byte
			response, err := (&http.Client{Transport: transport}).Get(strings.Replace(app.URL, "127.0.0.1", "example.com", 1) + "?a;b")
			if err == nil {
				body, _ = io.ReadAll(response.Body)
				response.Body.Close()
			}
			if saw := calls.Swap(0) > 0; saw != c.reached || c.reached != (string(body) == "a;b") {
				t.Errorf("%s, listing %s: the app saw it: %t; the answer is %q, %v", app.URL, c.name, saw, body, err)
			}
		}
	}
}

// Unicode lowers a dotted capital I to i, but an HTTP client turns such a name into another, xn-- one.
func TestOnlyASCIILettersAreFolded(t *testing.T) {
	hosts := Hosts{{name: "api.invalid"}}
	for name, want := range map[string]bool{"API.invalid": true, "ap\u0130.invalid": false} {
		if got := hosts.lists(name, 80); got != want {
			t.Errorf("%s is listed: %t", name, got)
		}
	}
}
