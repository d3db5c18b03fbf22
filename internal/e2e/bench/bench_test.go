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

// scenario says what differs from a 2026 client that reads 1 kB of prose from a 2026 app with the password.
type scenario struct {
	name, what  string
	client, app string
	tool        string
	result      func(size int) []byte
	resultBytes int
	framing     framing
	tools       int
	connections int
	config      string
	settings    string
	rego        string
	oauth, tls  bool
	withOthers  bool // nginx and Caddy too; the other rows look the same to them
	prepare     func(*testing.B, *harness.Server)
}

var scenarios = []scenario{
	{name: "2025", what: "1 kB, a 2025 client with a session", client: harness.Revision2025, app: harness.Revision2025, withOthers: true},
	{name: "2026", what: "1 kB, a 2026 client"},
	{name: "capped-write", what: "A write against a cap", tool: "write", settings: `caps: [{name: writes, tools: [write], max: 1000000000}]`},
	{name: "argument-rule", what: "Under a rule that reads an argument", rego: `deny contains {"rule": "few", "message": "Too many."} if input.action.arguments.count > 100`},
	{name: "oauth", what: "With one of 10,000 OAuth grants", oauth: true, prepare: addGrants},
	{name: "bridge", what: "Across the era bridge", app: harness.Revision2025},
	{name: "event-stream", what: "Answered as an event stream", framing: asEvents},
	{name: "tls", what: "Over TLS", tls: true},
	{name: "1000-tools", what: "With 1,000 tools", tools: 1000},
	{name: "million-records", what: "With a million audit records", prepare: addRecords},
	{name: "100kB-code", what: "100 kB of source code", result: sourceCode, resultBytes: 100e3, withOthers: true},
	{name: "100kB-rows", what: "100 kB of rows", result: rows, resultBytes: 100e3, withOthers: true},
	{name: "100kB-indented", what: "100 kB of rows, with the text indented", result: indentedRows, resultBytes: 100e3},
	{name: "1MB-rows", what: "1 MB of rows, chunked, 8 connections", result: rows, resultBytes: 1e6, framing: chunked, connections: 8, withOthers: true},
}

// lineup is Postern with every shipped guard on, the other proxies, and the app itself. One that is not there is nil.
type lineup struct{ postern, bare, tuned, nginx, caddy, direct *target }

func (s scenario) start(b *testing.B) lineup {
	if s.result == nil {
		s.result, s.resultBytes = prose, 1000
	}
	handler := newApp(cmp.Or(s.app, harness.Revision2026), s.result(s.resultBytes), s.tools)
	handler.framing = s.framing
	app := harness.Serve(b, handler)
	options := harness.Options{
		Config: fmt.Sprintf("upstreams: {app: {type: mcp, url: %q}}\npolicy: {settings: {%s}}\n%s\n", app+"/mcp", s.settings, s.config),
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
	request := s.request(b, server)
	aim := func(p process) *target {
		if p.addr == "" {
			return nil
		}
		return &target{p, trust, request, len(handler.call) * 99 / 100} // a mask may be shorter than what it hides
	}
	all := lineup{
		postern: aim(process{server.Addr, server.Pid()}), direct: aim(process{addr: strings.TrimPrefix(app, "http://")}),
		bare: aim(startBare(b, "pooled", app, certAndKey)), tuned: aim(startBare(b, "tuned", app, certAndKey)),
	}
	if s.withOthers {
		all.nginx, all.caddy = aim(startNginx(b, app)), aim(startCaddy(b, app))
	}
	return all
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

var callsTable = table{header: []string{"Call", "Postern", "Tuned Go proxy", "nginx", "Caddy", "Postern's calls a second", "Its CPU for each"}}

func BenchmarkCalls(b *testing.B) {
	for _, s := range scenarios {
		b.Run(s.name, func(b *testing.B) {
			all := s.start(b)
			median := interleave(b, cmp.Or(s.connections, 32), all.postern, all.bare, all.tuned, all.nginx, all.caddy)
			share := func(t *target) string {
				if t == nil {
					return ""
				}
				return fmt.Sprintf("%.2f", median(func(r round) float64 { return r[t].perSecond / r[all.bare].perSecond }))
			}
			callsTable.add(s.what, share(all.postern), share(all.tuned), share(all.nginx), share(all.caddy),
				fmt.Sprintf("%.0f", median(func(r round) float64 { return r[all.postern].perSecond })),
				fmt.Sprintf("%.0f µs", median(func(r round) float64 { return r[all.postern].cpu })))
			b.ReportMetric(median(func(r round) float64 { return r[all.postern].cpu }), "cpu-µs/call")
			b.ReportMetric(median(func(r round) float64 { return r[all.bare].cpu }), "bare-cpu-µs/call")
			b.ReportMetric(median(func(r round) float64 { return r[all.postern].loadCPU }), "load-cpu-µs/call")
			b.ReportMetric(median(func(r round) float64 { return r[all.bare].loadCPU }), "bare-load-cpu-µs/call")
		})
	}
}

var latencyTable = table{header: []string{"Added to a call, on one connection", "p50", "p99"}}

func BenchmarkLatency(b *testing.B) {
	all := scenario{}.start(b)
	median := interleave(b, 1, all.postern, all.bare, all.direct)
	add := func(name string, t *target) {
		latencyTable.add(name,
			fmt.Sprintf("%.2f ms", median(func(r round) float64 { return r[t].p50 - r[all.direct].p50 })/1000),
			fmt.Sprintf("%.2f ms", median(func(r round) float64 { return r[t].p99 - r[all.direct].p99 })/1000))
	}
	add("Postern", all.postern)
	add("The pooled Go proxy", all.bare)
}
