package bench

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const meta2026 = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`

// scenario says what differs from a 2026 client that reads 1 kB from a 2026 app with the password.
type scenario struct {
	name        string
	client, app string
	tool        string
	resultBytes int
	tools       int
	connections int
	settings    string
	rego        string
	oauth, tls  bool
	events      bool
	prepare     func(*testing.B, *harness.Server)
}

var scenarios = []scenario{
	{name: "password"},
	{name: "oauth", oauth: true},
	{name: "2025", client: harness.Revision2025, app: harness.Revision2025},
	{name: "bridge", app: harness.Revision2025},
	{name: "event-stream", events: true},
	{name: "tls", tls: true},
	{name: "capped-write", tool: "write", settings: `caps: [{name: writes, tools: [write], max: 1000000000}]`},
	{name: "argument-rule", rego: `deny contains {"rule": "few", "message": "Too many."} if input.action.arguments.count > 100`},
	{name: "100kB", resultBytes: 100e3},
	{name: "1MB", resultBytes: 1e6, connections: 8},
	{name: "10MB", resultBytes: 10e6, connections: 2},
	{name: "1000-tools", tools: 1000},
	{name: "10000-grants", oauth: true, prepare: addGrants},
	{name: "million-records", prepare: addRecords},
}

// start returns Postern with every shipped guard on, a bare proxy, and the app itself.
func (s scenario) start(b *testing.B) (postern, bare, direct *target) {
	resultBytes := cmp.Or(s.resultBytes, 1000)
	handler := newApp(cmp.Or(s.app, harness.Revision2026), resultBytes, s.tools)
	handler.events = s.events
	app := harness.Serve(b, handler)
	options := harness.Options{
		Config: fmt.Sprintf("upstreams: {app: {type: mcp, url: %q}}\npolicy: {settings: {%s}}\n", app+"/mcp", s.settings),
		Files:  map[string]string{"policy/bench.rego": "package postern.request\n" + s.rego},
	}
	var trust *tls.Config
	if s.tls {
		options.Files["cert.pem"], options.Files["key.pem"] = harness.Certificate(b, time.Now().Add(90*24*time.Hour))
		options.Config += "tls: {cert_file: cert.pem, key_file: key.pem}\n"
		trust = &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}
		trust.RootCAs.AppendCertsFromPEM([]byte(options.Files["cert.pem"]))
	}
	server := harness.Start(b, options)
	if s.prepare != nil {
		server.Stop()
		s.prepare(b, server)
		server.Start()
	}
	var certAndKey []string
	if s.tls {
		certAndKey = []string{filepath.Join(server.Dir, "cert.pem"), filepath.Join(server.Dir, "key.pem")}
	}
	bareAddr, barePid := startBare(b, app, certAndKey...)
	request := s.request(b, server)
	return &target{server.Addr, server.Pid(), trust, request, resultBytes},
		&target{bareAddr, barePid, trust, request, resultBytes},
		&target{addr: strings.TrimPrefix(app, "http://"), request: request, atLeast: resultBytes}
}

func (s scenario) request(b *testing.B, server *harness.Server) []byte {
	token, tool := harness.Password, cmp.Or(s.tool, "read")
	if s.oauth {
		token = accessToken(b, server)
	}
	params := `{"name":"` + tool + `","arguments":{"text":"the orders of last week","count":20}`
	headers := []string{"Authorization: Bearer " + token, "MCP-Protocol-Version: " + cmp.Or(s.client, harness.Revision2026)}
	if s.client == harness.Revision2025 {
		greeting := server.Post("/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`)
		return requestOf(server.Addr, "tools/call", params+"}", append(headers, "Mcp-Session-Id: "+greeting.Header.Get("Mcp-Session-Id"))...)
	}
	return requestOf(server.Addr, "tools/call", params+","+meta2026+"}", append(headers, "Mcp-Method: tools/call", "Mcp-Name: "+tool)...)
}

func accessToken(b *testing.B, server *harness.Server) string {
	var client struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	if err := json.Unmarshal([]byte(server.MustRun("client", "create", "bench", "--json")), &client); err != nil {
		b.Fatal(err)
	}
	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {client.ID}, "client_secret": {client.Secret}}
	response := server.Do(http.MethodPost, "/oauth/token", form.Encode(), "Content-Type: application/x-www-form-urlencoded")
	var issued struct {
		AccessToken string `json:"access_token"`
	}
	if err := json.Unmarshal([]byte(response.Body), &issued); err != nil || issued.AccessToken == "" {
		b.Fatalf("getting a token: %d %s", response.Status, response.Body)
	}
	return issued.AccessToken
}

func BenchmarkCalls(b *testing.B) {
	for _, s := range scenarios {
		b.Run(s.name, func(b *testing.B) {
			postern, bare, _ := s.start(b)
			median := interleave(b, cmp.Or(s.connections, 32), postern, bare)
			b.ReportMetric(median(func(r []round) float64 { return r[0].perSecond / r[1].perSecond }), "ratio")
			b.ReportMetric(median(func(r []round) float64 { return r[0].perSecond }), "calls/s")
			b.ReportMetric(median(func(r []round) float64 { return r[1].perSecond }), "bare-calls/s")
			b.ReportMetric(median(func(r []round) float64 { return r[0].cpu }), "cpu-µs/call")
			b.ReportMetric(median(func(r []round) float64 { return r[1].cpu }), "bare-cpu-µs/call")
		})
	}
}

// BenchmarkLatency is what each proxy adds to a call straight to the app, on one connection.
func BenchmarkLatency(b *testing.B) {
	postern, bare, direct := scenario{}.start(b)
	median := interleave(b, 1, postern, bare, direct)
	for i, prefix := range []string{"added", "bare-added"} {
		b.ReportMetric(median(func(r []round) float64 { return r[i].p50 - r[2].p50 }), prefix+"-p50-µs")
		b.ReportMetric(median(func(r []round) float64 { return r[i].p99 - r[2].p99 }), prefix+"-p99-µs")
	}
}

func BenchmarkMemory(b *testing.B) {
	postern, _, _ := scenario{}.start(b)
	if err := postern.dial(b).call(postern); err != nil {
		b.Fatal(err)
	}
	time.Sleep(3 * time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(residentMB(b, postern.pid), "idle-MB")
	listen := requestOf(postern.addr, "subscriptions/listen", `{"notifications":{"toolsListChanged":true},`+meta2026+"}",
		"Authorization: Bearer "+harness.Password, "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: subscriptions/listen")
	for range 5000 {
		response, err := postern.dial(b).send(listen) //nolint:bodyclose // it stays open until its connection closes
		if err != nil || response.Header.Get("Content-Type") != "text/event-stream" {
			b.Fatalf("opening a stream: %v %v", response, err)
		}
	}
	time.Sleep(3 * time.Second)
	b.ReportMetric(residentMB(b, postern.pid), "5000-streams-MB")
}
