package doctor

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/doctor"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestDoctorExaminesPostern(t *testing.T) {
	app := harness.NewApp(t)
	cert, key := harness.Certificate(t, time.Now().Add(60*24*time.Hour))
	s := harness.Start(t, harness.Options{
		Config: app.Config() + "public_url: https://${ADDR}\ntls: {cert_file: cert.pem, key_file: key.pem}",
		Files:  map[string]string{"cert.pem": cert, "key.pem": key},
	})
	var client struct {
		Secret string `json:"client_secret"`
	}
	if err := json.Unmarshal([]byte(s.MustRun("client", "create", "checkup", "--json")), &client); err != nil {
		t.Fatal(err)
	}
	run := func(path, env string, flags ...string) harness.Output {
		elsewhere := harness.New(t, harness.Options{Env: []string{env}})
		out := elsewhere.Run(append([]string{"doctor", "https://" + s.Addr + path, "--ca-file", filepath.Join(s.Dir, "cert.pem")}, flags...)...)
		if _, secret, _ := strings.Cut(env, "="); strings.Contains(out.Stdout+out.Stderr, secret) {
			t.Errorf("the secret is in the output:\n%s", out.Stdout)
		}
		return out
	}
	expect := func(out harness.Output, code int, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if out.Code != code || !strings.Contains(out.Stdout+out.Stderr, text) {
				t.Errorf("want exit %d and %q, got exit %d:\n%s%s", code, text, out.Code, out.Stdout, out.Stderr)
			}
		}
	}
	right := "POSTERN_CLIENT_SECRET=" + client.Secret

	for _, path := range []string{"/mcp", "/mcp/app"} {
		out := run(path, right, "--client-id", "checkup", "--json")
		var report doctor.Report
		if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil || out.Code != 0 || !report.OK || len(report.Steps) != 12 {
			t.Fatalf("%v: %+v", err, out)
		}
		for _, step := range report.Steps {
			// Loopback is rightly of no use to hosted clients.
			if step.Status != doctor.Pass || len(step.Findings) != map[string]int{"hosted": 2}[step.Name] {
				t.Errorf("%s: %+v", path, step)
			}
		}
		expect(out, 0, "1 tool", "private-address", "port-not-443")
	}
	expect(run("/mcp", right), 0, "not reached  1 Get a token", "add --client-id")
	expect(run("/mcp", "POSTERN_TOKEN="+harness.Password, "--bearer"), 0, "pass         7 List tools")
	expect(run("/mcp", right, "--bearer"), 1, "set POSTERN_TOKEN")
	expect(run("/mcp", "POSTERN_CLIENT_SECRET=not-the-secret", "--client-id", "checkup"), 1,
		"fail         1 Get a token", "wrong-secret", "not reached  7 List tools")
	expect(run("/mcp", right, "--client-id", "checkup", "--audience", "api://other"), 1, "fail         5 Audience", "audience-mismatch")
	expect(run("/mcp", "POSTERN_TOKEN=not-the-password", "--bearer"), 1, "fail         6 MCP handshake", "token-refused")
	if calls := app.Calls(); len(calls) > 0 {
		t.Errorf("the doctor called %v", calls)
	}
}
