package faults

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const (
	behindProxy = "trusted_proxies: [127.0.0.1]\n"
	evictions   = `postern_refusals_total{rule="too-many-connections",stage="http"}`
)

func oneAddress(int) string { return "198.51.100.7" }

func manyAddresses(i int) string { return fmt.Sprintf("2001:db8:%x::1", i) }

// flood sends requests as a proxy would for its clients, and counts the statuses.
func (s *site) flood(n, atOnce int, from func(int) string, request func(int) *http.Request) map[int]int {
	var mu sync.Mutex
	statuses := map[int]int{}
	inParallel(n, atOnce, func(i int) {
		r := request(i)
		r.Header.Set("X-Forwarded-For", from(i))
		status, _ := send(s.HTTP, r)
		mu.Lock()
		defer mu.Unlock()
		statuses[status]++
	})
	return statuses
}

func (s *site) guess(padding int) func(int) *http.Request {
	pad := strings.Repeat("x", padding)
	return func(i int) *http.Request {
		return callRequest(s.t.Context(), s.URL+"/mcp", fmt.Sprint("wrong", i, pad), "echo", `{}`)
	}
}

func TestFloodsOfGuessesAndRegistrations(t *testing.T) {
	app := harness.NewApp(t)
	s := start(t, app.Config()+behindProxy+"policy: {settings: {login: {guesses: {max: 3, per: 1m}, register: {max: 20, per: 1m}}}}")
	register := func(i int) *http.Request {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/oauth/register",
			strings.NewReader(fmt.Sprintf(`{"client_name":"flood %d","redirect_uris":["https://client.example/back"]}`, i)))
		r.Header.Set("Content-Type", "application/json")
		return r
	}
	s.goodCaller(harness.Password).during(func() {
		if got := s.flood(500, 16, oneAddress, s.guess(0)); got[http.StatusUnauthorized] != 3 || got[http.StatusTooManyRequests] != 497 {
			t.Errorf("guesses from one address got %v", got)
		}
		// These come to 120 MiB, from more addresses than the audit log keeps apart.
		if got := s.flood(4200, 16, manyAddresses, s.guess(30_000)); got[http.StatusUnauthorized] != 4200 {
			t.Errorf("guesses from many addresses got %v", got)
		}
		if got := s.flood(300, 16, oneAddress, register); got[http.StatusCreated] != 20 || got[http.StatusTooManyRequests] != 280 {
			t.Errorf("registrations from one address got %v", got)
		}
		if got := s.flood(300, 16, manyAddresses, register); got[http.StatusCreated] != 300 {
			t.Errorf("registrations from many addresses got %v", got)
		}
	})
	s.wantGrowthUnder(100)
	t.Parallel() // idle connections to the app lapse while other tests run
	s.wantNoLeak()
	s.Stop()
	if lines := len(s.Audit("refused")); lines > 50 {
		t.Errorf("the floods wrote %d lines to the audit log", lines)
	}
}

// Until a generated password has been seen once, each guess costs a hash of 19 MiB.
func TestAFloodOfGuessesThatMustBeHashed(t *testing.T) {
	s := newSite(t, harness.NewApp(t).Config()+behindProxy+"auth: {}")
	password, token := s.MustRun("password", "reset"), s.Token("good")
	s.start().goodCaller(token).during(func() {
		got := s.flood(40, 40, manyAddresses, s.guess(0))
		if got[http.StatusUnauthorized] != 40 {
			t.Errorf("the guesses got %v", got)
		}
	})
	s.wantGrowthUnder(300)
	s.goodCaller(password).callAndLeave()
}

func TestIdleConnectionsShutNobodyOut(t *testing.T) {
	const strangers, flood = 64, 1500
	s := start(t, harness.NewApp(t).Config()+fmt.Sprintf("connections: {strangers: %d}", strangers))
	s.goodCaller(harness.Password).during(func() {
		for i := range flood {
			if i%2 == 0 {
				s.dial("")
			} else {
				s.dial("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") // and then it is kept alive
			}
			if i%100 == 0 {
				s.await("postern_connections", 1, strangers+1)
			}
		}
		s.await(evictions, strangers, flood)
		s.goodCaller(harness.Password).callAndLeave() // a newcomer, at the flood's own address
		if open := s.scrape()["process_open_fds"] - s.fresh["process_open_fds"]; open > 2*strangers {
			t.Errorf("%v more files are open", open)
		}
	})
	s.wantGrowthUnder(100)
}

func TestAFloodFromOneAddressLeavesOthersConnectionsAlone(t *testing.T) {
	s := start(t, harness.NewApp(t).Config()+"connections: {strangers: 16}")
	slow := s.dial("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	other := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	for range 200 {
		conn, err := other.Dial("tcp", s.Addr)
		if err != nil {
			harness.Missing(t, "127.0.0.2 is not a loopback address here")
		}
		defer conn.Close()
	}
	s.await(evictions, 100, 200)
	_, _ = io.WriteString(slow, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n") // the answers tell
	if answers, _ := io.ReadAll(slow); strings.Count(string(answers), "200 OK") != 2 {
		t.Errorf("the oldest connection, from a quiet address, got %q", answers)
	}
}

func TestSignedInConnectionsHaveALimitToo(t *testing.T) {
	s := start(t, harness.NewApp(t).Config()+"connections: {max: 16}")
	callers := make([]goodCaller, 16)
	for i, tokens := 0, []string{harness.Password, s.Token("second")}; i < len(callers); i++ {
		callers[i] = s.goodCaller(tokens[i%2])
		callers[i].call()
	}
	if status, _ := send(s.HTTP, callRequest(t.Context(), s.URL+"/mcp", harness.Password, "echo", `{}`)); status != 0 {
		t.Errorf("a connection past the limit got %d", status)
	}
	for _, caller := range callers {
		caller.callAndLeave()
	}
	s.await("postern_connections", 0, 0)
	s.goodCaller(harness.Password).callAndLeave()
}

func TestOneCallerCannotHoldEveryConnection(t *testing.T) {
	s := start(t, harness.NewApp(t).Config()+"connections: {max: 16}")
	for range 16 {
		s.goodCaller(harness.Password).call()
	}
	s.goodCaller(s.Token("other")).callAndLeave()
}

// Parsed, each of these requests takes twenty times its size.
func TestUnfinishedHeadersTakeBoundedMemory(t *testing.T) {
	s := start(t, harness.NewApp(t).Config()+"connections: {strangers: 512}")
	var headers strings.Builder
	for i := 0; headers.Len() < 60<<10; i++ {
		fmt.Fprintf(&headers, "%x:\r\n", i)
	}
	s.goodCaller(harness.Password).during(func() {
		for range 400 {
			s.dial("GET /healthz HTTP/1.1\r\n" + headers.String() + "a")
		}
		s.await(evictions, 1, 400)
		s.await("postern_connections", 1, 50)
		s.goodCaller(harness.Password).callAndLeave()
	})
	s.wantGrowthUnder(300)
}

func TestAStrangersHTTP2RequestsCountAsConnections(t *testing.T) {
	cert, key := harness.Certificate(t, time.Now().Add(time.Hour))
	s := newSite(t, harness.NewApp(t).Config()+"tls: {cert_file: cert.pem, key_file: key.pem}\nconnections: {strangers: 16}")
	s.WriteFile("cert.pem", cert)
	s.WriteFile("key.pem", key)
	s.URL = "https://" + s.Addr
	s.HTTP.Transport = &http.Transport{ForceAttemptHTTP2: true, MaxConnsPerHost: 1, TLSClientConfig: &tls.Config{RootCAs: roots(cert)}}
	good := s.start().goodCaller(harness.Password)
	good.during(func() {
		inParallel(40, 40, func(int) { good.call() })
		never, stop := io.Pipe()
		var stalled sync.WaitGroup
		defer stalled.Wait()
		defer stop.Close()
		for range 40 {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/oauth/register", io.NopCloser(never))
			r.Header.Set("Content-Type", "application/json")
			stalled.Go(func() { send(s.HTTP, r) })
		}
		s.await(evictions, 1, 40)
	})
}

func roots(certPEM string) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(certPEM))
	return pool
}
