package gate

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

var proxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")}

// visit is what came of one request.
type visit struct {
	*httptest.ResponseRecorder
	input   policy.HTTPInput
	reached string // the address that the route saw, if it was reached
	refused string
}

// send passes a request through a gate whose policy allows one origin, and fails on /broken.
func send(options Options, method, path, peer string, headers ...string) *visit {
	v := &visit{ResponseRecorder: httptest.NewRecorder()}
	options.Log = slog.New(slog.DiscardHandler)
	options.Refused = func(address, reason string) { v.refused = address + " " + reason }
	options.Decide = func(_ context.Context, input *policy.HTTPInput) (*policy.Decision, error) {
		v.input = *input
		switch {
		case input.Path == "/broken":
			return nil, errors.New("private detail")
		case input.Origin != "" && input.Origin != "https://app.example":
			return &policy.Decision{Denials: []policy.Denial{{Rule: "origin", Message: "Not listed."}}}, nil
		}
		return &policy.Decision{}, nil
	}
	r := httptest.NewRequest(method, path, nil)
	r.RemoteAddr = peer
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	New(options, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v.reached = Address(r)
		w.WriteHeader(http.StatusUnauthorized)
	})).ServeHTTP(v, r)
	return v
}

func TestAddress(t *testing.T) {
	for _, test := range []struct{ name, peer, forwarded, want string }{
		{"no header", "192.0.2.1:5", "", "192.0.2.1"},
		{"IPv6 peer", "[fe80::1%eth0]:5", "", "fe80::1"},
		{"a stranger's header", "192.0.2.1:5", "198.51.100.7", "192.0.2.1"},
		{"loopback is not trusted unasked", "127.0.0.1:5", "198.51.100.7", "127.0.0.1"},
		{"a proxy's header", "10.0.0.1:5", "198.51.100.7", "198.51.100.7"},
		{"the client's own claim", "10.0.0.1:5", "203.0.113.9, 198.51.100.7", "198.51.100.7"},
		{"a claim to be a proxy", "10.0.0.1:5", "203.0.113.9, 10.0.0.2, 198.51.100.7", "198.51.100.7"},
		{"two proxies", "10.0.0.1:5", "203.0.113.9, 198.51.100.7, 10.0.0.2", "198.51.100.7"},
		{"several lines", "10.0.0.1:5", "203.0.113.9|198.51.100.7|10.0.0.2", "198.51.100.7"},
		{"only proxies", "10.0.0.1:5", "10.0.0.3,10.0.0.2", "10.0.0.3"},
		{"an unreadable hop", "10.0.0.1:5", "203.0.113.9, unknown", "10.0.0.1"},
		{"with a port", "10.0.0.1:5", "198.51.100.7:4711", "198.51.100.7"},
		{"IPv6 with a port", "[fd00::1]:5", "[2001:DB8:0::1]:4711", "2001:db8::1"},
		{"mapped IPv4", "10.0.0.1:5", "::ffff:198.51.100.7", "198.51.100.7"},
	} {
		headers := []string{"X-Real-Ip: 203.0.113.1", "Forwarded: for=203.0.113.1"}
		for line := range strings.FieldsFuncSeq(test.forwarded, func(r rune) bool { return r == '|' }) {
			headers = append(headers, "X-Forwarded-For: "+line)
		}
		v := send(Options{TrustedProxies: proxies}, "POST", "/mcp", test.peer, headers...)
		if v.reached != test.want || v.input.Address != test.want {
			t.Errorf("%s: the route saw %q and policy %q, want %q", test.name, v.reached, v.input.Address, test.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	behindProxy := Options{TrustedProxies: proxies, ProxiesOnly: true}
	for want, v := range map[string]*visit{
		"192.0.2.1 origin":         send(Options{}, "POST", "/mcp", "192.0.2.1:5", "Origin: https://other.example"),
		"192.0.2.2 origin":         send(Options{}, "OPTIONS", "/mcp", "192.0.2.2:5", "Origin: https://other.example", "Access-Control-Request-Method: POST"),
		"192.0.2.3 origin":         send(Options{}, "POST", "/mcp", "192.0.2.3:5", "Origin: https://app.example", "Origin: https://other.example"),
		"192.0.2.4 origin":         send(Options{}, "POST", "/oauth/login", "192.0.2.4:5", "Origin: null", "Sec-Fetch-Site: cross-site"),
		"192.0.2.5 policy-error":   send(Options{}, "POST", "/broken", "192.0.2.5:5"),
		"192.0.2.6 untrusted-peer": send(behindProxy, "POST", "/mcp", "192.0.2.6:5", "X-Forwarded-For: 10.0.0.1"),
	} {
		if v.Code != http.StatusForbidden || v.reached != "" || v.refused != want ||
			v.Header().Get("Access-Control-Allow-Origin") != "" || strings.Contains(v.Body.String(), "private") {
			t.Errorf("%s: got %d %s, reached %q, audited %q", want, v.Code, v.Body, v.reached, v.refused)
		}
	}
	for name, v := range map[string]*visit{
		"a page's own form": send(Options{}, "POST", "/oauth/login", "192.0.2.1:5", "Origin: null", "Sec-Fetch-Site: same-origin"),
		"the proxy":         send(behindProxy, "POST", "/mcp", "10.0.0.1:5"),
		"loopback":          send(behindProxy, "GET", "/healthz", "127.0.0.1:5"),
	} {
		if v.reached == "" || v.refused != "" || v.Header().Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: got %d %v", name, v.Code, v.Header())
		}
	}
}

func TestPreflightAllowsOnlyKnownHeaders(t *testing.T) {
	v := send(Options{}, "OPTIONS", "/mcp", "192.0.2.1:5", "Origin: https://app.example", "Access-Control-Request-Method: POST",
		"Access-Control-Request-Headers: Authorization,mcp-param-region, x-forwarded-for, Mcp-Session-Id")
	if got := v.Header().Get("Access-Control-Allow-Headers"); v.Code != http.StatusNoContent || v.reached != "" || got != "authorization, mcp-param-region, mcp-session-id" {
		t.Errorf("got %d, allowing %q", v.Code, got)
	}
	if v.Header().Get("Access-Control-Allow-Credentials") != "" {
		t.Error("cookies are allowed across origins")
	}
}

func TestHSTS(t *testing.T) {
	for _, on := range []bool{true, false} {
		if got := send(Options{HSTS: on}, "GET", "/broken", "192.0.2.1:5").Header().Get("Strict-Transport-Security"); (got != "") != on {
			t.Errorf("HSTS %v gave %q", on, got)
		}
	}
}

func TestTheUsualRequestAllocatesOnlyThePolicyInput(t *testing.T) {
	allow := &policy.Decision{}
	handler := New(Options{HSTS: true, Decide: func(context.Context, *policy.HTTPInput) (*policy.Decision, error) { return allow, nil }},
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { Address(r) }))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
	if n := testing.AllocsPerRun(100, func() { handler.ServeHTTP(w, r) }); n > 1 {
		t.Errorf("%v allocations", n)
	}
}

// Whatever a client puts in the header, the hop that our proxy adds wins.
func FuzzForwardedFor(f *testing.F) {
	f.Add("10.0.0.2, [::1]:80,,")
	f.Fuzz(func(t *testing.T, claim string) {
		got := networks(proxies).client(netip.MustParseAddr("10.0.0.1"), []string{claim, claim + ", 198.51.100.7"})
		if got.String() != "198.51.100.7" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAProbeNeedNotComeThroughTheProxy(t *testing.T) {
	options := Options{TrustedProxies: proxies, ProxiesOnly: true}
	for request, passes := range map[string]bool{"GET /readyz": true, "HEAD /healthz": true, "POST /readyz": false, "GET /mcp": false} {
		method, path, _ := strings.Cut(request, " ")
		if v := send(options, method, path, "192.0.2.1:5", "X-Forwarded-For: 198.51.100.7"); (v.reached == "192.0.2.1") != passes {
			t.Errorf("%s: reached %q, refused %q", request, v.reached, v.refused)
		}
	}
	options.Site = func(string) (string, http.Handler) { return "https://app.example", http.NotFoundHandler() }
	if v := send(options, http.MethodGet, "/readyz", "192.0.2.1:5"); v.refused != "192.0.2.1 untrusted-peer" {
		t.Errorf("a site's /readyz is the app's, but got %d", v.Code)
	}
}
