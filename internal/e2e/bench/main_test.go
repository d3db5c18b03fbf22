// Package bench measures the postern binary beside a bare reverse proxy. Run:
//
//	go test ./internal/e2e/bench -run '^$' -bench . -benchtime 1x
package bench

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

// With this variable set, the test binary is the bare proxy.
const bareVariable = "BENCH_BARE_PROXY"

func TestMain(m *testing.M) {
	if arguments := strings.Fields(os.Getenv(bareVariable)); len(arguments) > 0 {
		log.Fatal(serveBare(arguments[0], arguments[1], arguments[2:]))
	}
	harness.Main(m)
}

// serveBare is httputil.ReverseProxy, with enough idle connections that it never dials twice.
func serveBare(addr, app string, certAndKey []string) error {
	target, err := url.Parse(app)
	if err != nil {
		return err
	}
	relay := httputil.NewSingleHostReverseProxy(target)
	relay.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	proxy := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise the server closes the body under the relay, once a quick answer begins.
		_ = http.NewResponseController(w).EnableFullDuplex()
		relay.ServeHTTP(w, r)
	})
	if len(certAndKey) == 2 {
		return http.ListenAndServeTLS(addr, certAndKey[0], certAndKey[1], proxy)
	}
	return http.ListenAndServe(addr, proxy)
}

func startBare(b *testing.B, app string, certAndKey ...string) (addr string, pid int) {
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	addr = harness.FreeAddr(b)
	bare := exec.CommandContext(b.Context(), self)
	bare.Env = []string{bareVariable + "=" + strings.Join(append([]string{addr, app}, certAndKey...), " ")}
	if err := bare.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = bare.Wait() })
	harness.Eventually(b, "the bare proxy", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr, bare.Process.Pid
}

const sentence = "The order left the warehouse on Monday, and its invoice is at https://shop.example/orders/1042. "

// app answers at once, so that the proxy is what is measured.
type app struct {
	revision    string
	tools, call []byte
	events      bool // answer as an event stream, as the SDKs do by default
}

func newApp(revision string, resultBytes, tools int) *app {
	const schema = `"inputSchema":{"type":"object","properties":{"text":{"type":"string"},"count":{"type":"integer"}},"required":["text"]}`
	list := []string{`{"name":"read",` + schema + `,"annotations":{"readOnlyHint":true}}`, `{"name":"write",` + schema + `}`}
	for len(list) < tools {
		list = append(list, fmt.Sprintf(`{"name":"tool%d","description":%q,%s}`, len(list), sentence, schema))
	}
	text := strings.Repeat(sentence, resultBytes/len(sentence)+1)[:resultBytes]
	return &app{revision: revision, tools: []byte(`{"tools":[` + strings.Join(list, ",") + `]}`), call: []byte(`{"content":[{"type":"text","text":"` + text + `"}]}`)}
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := wire.ObjectOf(body)
	id, result := request.Get("id"), a.call
	switch method := request.String("method"); {
	case id == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case method == wire.Ping && a.revision == wire.Modern:
		result = []byte(`{"resultType":"complete"}`)
	case method == wire.Discover:
		result = []byte(`{"supportedVersions":["` + a.revision + `"],"capabilities":{"tools":{}}}`)
	case method == wire.Initialize:
		w.Header().Set("Mcp-Session-Id", "one")
		result = []byte(`{"protocolVersion":"` + a.revision + `","capabilities":{"tools":{}},"serverInfo":{"name":"app","version":"1"}}`)
	case method == wire.ListTools:
		result = a.tools
	case method == wire.Listen:
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":%q,\"params\":{\"notifications\":{}}}\n\n", wire.Acknowledged)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	answer := net.Buffers{[]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), result, []byte("}")}
	if a.events {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: message\ndata: %s\n\n", bytes.Join(answer, nil))
		w.(http.Flusher).Flush()
		return
	}
	size := 0
	for _, part := range answer {
		size += len(part)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	_, _ = answer.WriteTo(w)
}

// residentMB reads a process's resident memory.
func residentMB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Skip("this needs Linux's /proc")
	}
	_, rest, _ := bytes.Cut(status, []byte("VmRSS:"))
	kB, _ := strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64)
	return kB * 1024 / 1e6
}

// cpuSeconds is the time that a process has run, or zero where there is no /proc.
func cpuSeconds(pid int) float64 {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.ParseFloat(fields[11], 64)
	system, _ := strconv.ParseFloat(fields[12], 64)
	return (user + system) / 100
}
