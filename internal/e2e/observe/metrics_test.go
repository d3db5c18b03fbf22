// Package observe tests metrics and traces through the binary.
package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
)

func TestMain(m *testing.M) { harness.Main(m) }

const rules = `package postern.request

deny contains {"rule": "no-wipes", "message": "No."} if input.action.name == "wipe"

deny contains {"rule": input.action.arguments.rule, "message": "No."} if input.action.arguments.rule

hold contains {"rule": "four-eyes", "message": "Wait."} if input.action.name == "send"
`

type site struct {
	*harness.Server
	t       *testing.T
	metrics string
	config  string
}

func newApp(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	for _, name := range []string{"wipe", "send"} {
		app.Tool(name, nil, func(context.Context, json.RawMessage) string { return "done" })
	}
	return app
}

func start(t *testing.T, options harness.Options) *site {
	t.Helper()
	s := &site{t: t, metrics: harness.FreeAddr(t)}
	s.config = options.Config + "\napprovals: {wait: 0s}\nmetrics: {listen: " + s.metrics + "}\n"
	options.Config = s.config
	s.Server = harness.New(t, options)
	s.WriteFile("policy/rules.rego", rules)
	s.WriteConfig(s.config)
	s.Start()
	return s
}

func (s *site) want(series string, value float64) {
	s.t.Helper()
	harness.WaitMetric(s.t, s.metrics, series, value, value)
}

func TestMetricsCountWhatHappens(t *testing.T) {
	t.Parallel()
	app, release := newApp(t), make(chan struct{})
	app.Tool("wait", nil, func(context.Context, json.RawMessage) string { <-release; return "" })
	s := start(t, harness.Options{Config: app.Config()})
	session := s.Connect(harness.Client{})
	for _, tool := range []string{"echo", "echo", "wipe", "send"} {
		harness.Call(t, session, tool, `{}`)
	}
	s.Post("/mcp", "{", "Authorization: Bearer wrong")
	s.Post("/mcp", "{")
	s.Do(http.MethodGet, "/healthz", "", "Host: elsewhere.example")
	for series, value := range map[string]float64{
		`postern_calls_total{method="tools/call",outcome="ok",upstream="app"}`:     2,
		`postern_calls_total{method="tools/call",outcome="denied",upstream="app"}`: 1,
		`postern_calls_total{method="tools/call",outcome="held",upstream="app"}`:   1,
		`postern_call_duration_seconds_count{method="tools/call",upstream="app"}`:  4,
		`postern_refusals_total{rule="no-wipes",stage="call"}`:                     1,
		`postern_refusals_total{rule="protocol",stage="call"}`:                     1,
		`postern_refusals_total{rule="host",stage="http"}`:                         1,
		`postern_sign_in_failures_total{reason="wrong-credential",step="bearer"}`:  1,
		`postern_holds_pending`:      1,
		`postern_audit_writable`:     1,
		`postern_requests_in_flight`: 0,
	} {
		s.want(series, value)
	}
	harness.WaitMetric(t, s.metrics, "go_goroutines", 1, 1000)

	s.MustRun("approvals", "approve", s.WaitAudit("approval", 1)[0].Text("approval_id"))
	s.want(`postern_holds_pending`, 0)
	s.want(`postern_calls_total{method="tools/call",outcome="ok",upstream="app"}`, 3)

	go func() {
		defer close(release)
		s.want(`postern_requests_in_flight`, 1)
	}()
	harness.Call(t, session, "wait", `{}`)

	if got := s.Do(http.MethodGet, "/metrics", ""); got.Status != http.StatusNotFound {
		t.Errorf("the public listener answers /metrics with %d", got.Status)
	}
	scraper := s.For(t)
	scraper.URL = "http://" + s.metrics
	if got := scraper.Do(http.MethodGet, "/metrics", "", "Host: rebound.example"); got.Status != http.StatusForbidden {
		t.Errorf("a foreign Host gets %d", got.Status)
	}
}

func TestClientsCannotGrowTheSeries(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: newApp(t).Config()})
	for i := range 20 {
		mine := fmt.Sprintf("mine%d", i)
		s.Post("/mcp/"+mine, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"`+mine+`"}`)
		s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+mine+`"}}`)
		s.Post("/oauth/token", "grant_type="+mine+"&client_id="+mine, "Content-Type: application/x-www-form-urlencoded")
		s.Do(mine, "/oauth/"+mine, "", "Origin: https://"+mine+".example")
	}
	session := s.Connect(harness.Client{})
	for i := range 250 {
		harness.Call(t, session, "echo", fmt.Sprintf(`{"rule":"echoed%d"}`, i))
	}
	harness.WaitMetric(t, s.metrics, `postern_refusals_total{rule="other",stage="call"}`, 50, 60)
	for series := range harness.Scrape(t, s.metrics) {
		if strings.Contains(series, "mine") {
			t.Errorf("a client named a series: %s", series)
		}
	}
}

func TestReloadsShowUntilMended(t *testing.T) {
	t.Parallel()
	const configuration, policy = `postern_last_reload_successful{what="configuration"}`, `postern_last_reload_successful{what="policy"}`
	s := start(t, harness.Options{Config: newApp(t).Config()})
	s.want(configuration, 1)
	s.want(policy, 1)

	s.WriteConfig(strings.Replace(s.config, s.metrics, harness.FreeAddr(t), 1))
	if s.Reload() {
		t.Error("a reload moved the metrics listener")
	}
	s.WriteFile("policy/rules.rego", "package postern.request\n\ndenny := 1\n")
	s.want(configuration, 0)
	s.want(policy, 0)

	s.WriteFile("policy/rules.rego", rules+"\n")
	s.want(policy, 1)
	s.want(configuration, 0)
	s.WriteConfig(s.config)
	s.Reload()
	s.want(configuration, 1)
}

const expiry = "postern_certificate_expiry_timestamp_seconds"

func TestCertificateExpiryFollowsTheFiles(t *testing.T) {
	t.Parallel()
	expires := time.Now().Add(time.Hour)
	cert, key := harness.Certificate(t, expires)
	s := start(t, harness.Options{
		Config: newApp(t).Config() + "tls: {cert_file: cert.pem, key_file: key.pem}",
		Files:  map[string]string{"cert.pem": cert, "key.pem": key},
	})
	s.want(expiry, float64(expires.Unix()))
	expires = expires.Add(time.Hour)
	cert, key = harness.Certificate(t, expires)
	s.WriteFile("cert.pem", cert)
	s.WriteFile("key.pem", key)
	s.want(expiry, float64(expires.Unix()))
}

func TestCertificateExpiryByACME(t *testing.T) {
	addr := harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	authority := acmetest.Start(t, acmetest.Options{TLSAddr: addr, HTTPAddr: harness.FreeAddr(t), Lifetime: 24 * time.Hour})
	s := start(t, harness.Options{Addr: addr, Config: newApp(t).Config() + fmt.Sprintf(
		"public_url: https://mcp.postern.test:%s\ntls: {acme: {directory: %q, ca_file: %q, http_listen: \"off\"}}", port, authority.Directory, authority.CAFile)})
	tomorrow := float64(time.Now().Add(24 * time.Hour).Unix())
	harness.WaitMetric(t, s.metrics, expiry, tomorrow-3600, tomorrow+3600)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	for config, want := range map[string]string{
		`metrics: {listen: ":9780"}`: "loopback only",
		`tracing: {}`:                "this is missing",
		`tracing: {endpoint: "http://localhost:4318", sample: 5}`:  "from 0 to 1",
		`tracing: {endpoint: "http://localhost:4318?key=hunter2"}`: "put a key in headers",
		`tracing: {endpoint: "https://localhost", ca_file: none}`:  "tracing.ca_file",
		`connections: {strangers: 0}`:                              "16 or more",
	} {
		out := harness.New(t, harness.Options{Config: app.Config() + config}).Run("check")
		if out.Code == 0 || !strings.Contains(out.Stderr, want) || strings.Contains(out.Stderr, "hunter2") {
			t.Errorf("%s: exit %d, %q; want %q", config, out.Code, out.Stderr, want)
		}
	}
}
