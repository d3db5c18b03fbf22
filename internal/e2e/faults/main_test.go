// Package faults tests the binary under crashes, floods and peers that stall.
package faults

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

// childVariable makes the test binary an app on stdio, which has no tools.
const childVariable = "FAULTS_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		harness.Main(m)
		return
	}
	child := mcp.NewServer(&mcp.Implementation{Name: "child", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})
	_ = child.Run(context.Background(), &mcp.StdioTransport{}) // until Postern hangs up
}

const mebibyte = 1 << 20

// site is a server with its metrics on.
type site struct {
	*harness.Server
	t       *testing.T
	metrics string
	fresh   harness.Metrics // before any traffic
}

func newSite(t *testing.T, config string) *site {
	s := &site{t: t, metrics: harness.FreeAddr(t)}
	s.Server = harness.New(t, harness.Options{Config: s.withMetrics(config)})
	return s
}

func start(t *testing.T, config string) *site {
	t.Helper()
	return newSite(t, config).start()
}

func (s *site) start() *site {
	s.t.Helper()
	s.Start()
	s.fresh = s.scrape()
	return s
}

func (s *site) withMetrics(config string) string {
	return config + "\nmetrics: {listen: " + s.metrics + "}\n"
}

func (s *site) scrape() harness.Metrics { return harness.Scrape(s.t, s.metrics) }

func (s *site) await(series string, least, most float64) {
	s.t.Helper()
	harness.WaitMetric(s.t, s.metrics, series, least, most)
}

// wantGrowthUnder looks at what Go has taken from the system. That never
// shrinks, so it shows the peak, and it leaves out the race detector's own.
func (s *site) wantGrowthUnder(mebibytes float64) {
	s.t.Helper()
	grown := (s.scrape()["go_memstats_sys_bytes"] - s.fresh["go_memstats_sys_bytes"]) / mebibyte
	if s.t.Logf("memory grew by %.0f MiB", grown); grown > mebibytes {
		s.t.Errorf("that is more than %.0f MiB", mebibytes)
	}
}

// wantNoLeak waits until the server is as it started, but for a few lasting
// things, such as the store's connections.
func (s *site) wantNoLeak() {
	s.t.Helper()
	s.HTTP.CloseIdleConnections()
	s.await("postern_requests_in_flight", 0, 0)
	s.await("postern_connections", 0, 0)
	s.await("go_goroutines", 0, s.fresh["go_goroutines"]+8)
	if files, known := s.fresh["process_open_fds"]; known {
		s.await("process_open_fds", 0, files+12)
	}
}

// callRequest is a 2026 client's call, which needs no session.
func callRequest(ctx context.Context, url, token, tool, arguments string) *http.Request {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{%q:%q,%q:{}}}}`,
		tool, arguments, wire.MetaRevision, wire.Modern, wire.MetaCapabilities)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		wire.HeaderRevision: {wire.Modern}, wire.HeaderMethod: {wire.CallTool}, wire.HeaderName: {tool},
	}
	return request
}

// send gives the status 0, and the error as the body, if there was no whole answer.
func send(client *http.Client, request *http.Request) (status int, body string) {
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// goodCaller calls echo on the upstream "app", over a connection of its own.
type goodCaller struct {
	s      *site
	client *http.Client
	token  string
}

func (s *site) goodCaller(token string) goodCaller {
	return goodCaller{s, &http.Client{Transport: s.HTTP.Transport.(*http.Transport).Clone(), Timeout: harness.Patience}, token}
}

func (g goodCaller) call() bool {
	status, body := send(g.client, callRequest(context.Background(), g.s.URL+"/mcp/app", g.token, "echo", `{"text":"served"}`))
	if !strings.Contains(body, `"served"`) {
		g.s.t.Errorf("a good caller got %d %s", status, body)
		return false
	}
	return true
}

func (g goodCaller) callAndLeave() {
	g.call()
	g.client.CloseIdleConnections()
}

// during calls again and again while the trouble lasts. Each call must be served.
func (g goodCaller) during(trouble func()) {
	g.call()
	over := make(chan struct{})
	var calling sync.WaitGroup
	calling.Go(func() {
		for g.call() {
			select {
			case <-over:
				g.callAndLeave()
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	defer calling.Wait()
	defer close(over)
	trouble()
}

// dial opens a connection, which sends the text and then stalls.
func (s *site) dial(text string) net.Conn {
	s.t.Helper()
	conn, err := net.DialTimeout("tcp", s.Addr, harness.Patience)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, text) // it may have been closed to make room
	return conn
}

// inParallel does n jobs, so many at a time.
func inParallel(n, atOnce int, job func(i int)) {
	var workers sync.WaitGroup
	for first := range atOnce {
		workers.Go(func() {
			for i := first; i < n; i += atOnce {
				job(i)
			}
		})
	}
	workers.Wait()
}
