package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

var memoryTable = table{header: []string{"Load", "Most resident memory", "Answered", "Refused with 429"}}

// burst is many large messages at once, under limits.memory: 256MiB.
type burst struct {
	name, what string
	count      int // in the test; the benchmark sends 200
	framing    framing
	stdio      bool
	chunked    bool // the requests do not say how long they are
	merged     bool // there is a second upstream, so Postern puts the list together
	tools      int
	result     func() []byte
	arguments  func() string // nil for a list
	mayRefuse  bool
}

func largeResult() []byte { return prose(16e6) }

func smallResult() []byte { return prose(100) }

func fewArguments() string { return `{"text":"all"}` }

func longArguments() string { return `{"text":"` + strings.Repeat(sentence, 4e6/len(sentence)) + `"}` }

func denseArguments() string { return `{"text":"all","ids":[0` + strings.Repeat(",0", 2e6) + `]}` }

var bursts = []burst{
	{name: "dense-requests", what: "requests of 4 MB of `[0,0,…]`", count: 8, result: smallResult, arguments: denseArguments, mayRefuse: true},
	{name: "chunked-requests", what: "chunked requests of 4 MB of text", count: 8, chunked: true, result: smallResult, arguments: longArguments, mayRefuse: true},
	{name: "results", what: "results of 16 MB", count: 20, result: largeResult, arguments: fewArguments},
	{name: "events", what: "results of 16 MB, in event streams", count: 12, framing: asEvents, result: largeResult, arguments: fewArguments},
	{name: "stdio", what: "results of 16 MB, from a child", count: 12, stdio: true, result: largeResult, arguments: fewArguments},
	{name: "lists", what: "lists of 5,000 tools", count: 60, tools: 5000, result: smallResult},
	{name: "merged-lists", what: "lists of 5,000 tools, at `/mcp` with two apps", count: 20, tools: 5000, merged: true, result: smallResult},
}

// run fails unless each request is answered whole, or refused before the app has seen it.
func (l burst) run(t testing.TB, count int) (server *harness.Server, metrics string, answered, refused int) {
	app := newApp(harness.Revision2026, l.result(), l.tools)
	app.framing, metrics = l.framing, harness.FreeAddr(t)
	upstreams := fmt.Sprintf("app: {type: mcp, url: %q}", harness.Serve(t, app)+"/mcp")
	if l.stdio {
		upstreams = fmt.Sprintf("app: {type: mcp, command: [%q], env: {%s: 'yes'}, sandbox: off}", self(t), childVariable)
	}
	if l.merged {
		upstreams += fmt.Sprintf(", other: {type: mcp, prefix: other, url: %q}", harness.Serve(t, newApp(harness.Revision2026, l.result(), 0))+"/mcp")
	}
	server = harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams: {%s}\nlimits: {memory: 256MiB}\nmetrics: {listen: %s}\n", upstreams, metrics)})
	server.WaitLog(`msg="upstream is ready" upstream=app`)

	method, params, atLeast := wire.ListTools, "", len(app.tools)
	if l.arguments != nil {
		method, params, atLeast = wire.CallTool, `"name":"read","arguments":`+l.arguments()+",", len(app.call)
	} else if l.merged {
		atLeast /= 6 // the first page
	}
	body := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + meta2026 + `}}`
	var mu sync.Mutex
	var clients sync.WaitGroup
	for range count {
		clients.Go(func() {
			status, size, err := l.post(t, server, method, body)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil && status == http.StatusOK && size >= int64(atLeast):
				answered++
			case err == nil && status == http.StatusTooManyRequests && l.mayRefuse:
				refused++
			default:
				t.Errorf("a request got %d and %d bytes of %d: %v", status, size, atLeast, err)
			}
		})
	}
	clients.Wait()
	if seen := int(app.calls.Load()); answered == 0 || method == wire.CallTool && !l.stdio && seen != answered {
		t.Errorf("%d were answered, and the app saw %d", answered, seen)
	}
	return server, metrics, answered, refused
}

func (l burst) post(t testing.TB, server *harness.Server, method, body string) (status int, size int64, err error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/mcp", strings.NewReader(body))
	request.Header = http.Header{
		"Authorization": {"Bearer " + harness.Password}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		wire.HeaderRevision: {wire.Modern}, wire.HeaderMethod: {method},
	}
	if l.chunked {
		request.ContentLength = -1
	}
	if method == wire.CallTool {
		request.Header.Set(wire.HeaderName, "read")
	}
	response, err := server.HTTP.Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	size, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, size, err
}

// What Go has taken from the system never shrinks, so it shows the peak.
func TestBurstsStayWithinTheMemoryLimit(t *testing.T) {
	for _, l := range bursts {
		t.Run(l.name, func(t *testing.T) {
			_, metrics, answered, refused := l.run(t, l.count)
			taken := harness.Scrape(t, metrics)["go_memstats_sys_bytes"] / 1e6
			if t.Logf("%d answered, %d refused, in %.0f MB", answered, refused, taken); taken > 500 {
				t.Error("that is over 500 MB")
			}
			harness.WaitMetric(t, metrics, "postern_message_memory_bytes", 0, 0)
		})
	}
}

func BenchmarkMemory(b *testing.B) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		b.Skip("this needs Linux's /proc")
	}
	b.Run("streams", func(b *testing.B) {
		postern := scenario{config: "limits: {memory: 4GiB}"}.start(b).postern
		if err := postern.dial(b).call(postern); err != nil {
			b.Fatal(err)
		}
		time.Sleep(3 * time.Second)
		memoryTable.add("Idle", fmt.Sprintf("%.0f MB", residentMB(b, postern.pid, "VmRSS")), "", "")
		listen := requestOf(postern.addr, wire.Listen, `{"notifications":{"toolsListChanged":true},`+meta2026+"}",
			"Authorization: Bearer "+harness.Password, "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: subscriptions/listen")
		for range 5000 {
			response, err := postern.dial(b).send(listen) //nolint:bodyclose // it stays open until its connection closes
			if err != nil || response.Header.Get("Content-Type") != "text/event-stream" {
				b.Fatalf("opening a stream: %v %v", response, err)
			}
		}
		memoryTable.add("5,000 open streams, with `limits.memory: 4GiB`", fmt.Sprintf("%.0f MB", residentMB(b, postern.pid, "VmHWM")), "", "")
	})
	for _, l := range bursts {
		b.Run(l.name, func(b *testing.B) {
			server, _, answered, refused := l.run(b, 200)
			memoryTable.add("200 "+l.what, fmt.Sprintf("%.0f MB", residentMB(b, server.Pid(), "VmHWM")), fmt.Sprint(answered), fmt.Sprint(refused))
		})
	}
}
