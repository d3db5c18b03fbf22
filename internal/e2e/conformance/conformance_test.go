// Package conformance runs the official MCP conformance suite through Postern.
package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestSuite(t *testing.T) {
	for _, c := range []struct {
		client, app string
		scored      int
		exceptions  []string
	}{
		{client: harness.Revision2026, app: harness.Revision2026, scored: 37},
		{client: harness.Revision2025, app: harness.Revision2025, scored: 30},
		{client: harness.Revision2026, app: harness.Revision2025, scored: 37, exceptions: []string{
			"input-required-result-basic-elicitation", "input-required-result-multi-round",
		}},
		{client: harness.Revision2025, app: harness.Revision2026, scored: 30, exceptions: []string{
			"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums",
		}},
	} {
		t.Run(c.client+" client, "+c.app+" app", func(t *testing.T) {
			t.Parallel()
			scenarios := scoredScenarios(t, c.client)
			if len(scenarios) != c.scored {
				t.Fatalf("the suite scores %d scenarios, not %d", len(scenarios), c.scored)
			}
			app := startApp(t, c.app)
			if c.client != c.app {
				app = harness.Serve(t, map[string]func(http.Handler) http.Handler{
					harness.Revision2026: harness.Only2026, harness.Revision2025: harness.Only2025,
				}[c.app](relayTo(t, app, "")))
			}
			s := harness.Start(t, harness.Options{Config: fmt.Sprintf("policy: {settings: {sampling: true}}\nupstreams: {app: {type: mcp, url: %q}}", app)})
			results := runSuite(t, c.client, harness.Serve(t, relayTo(t, s.URL, harness.Password))+"/mcp")
			passed := 0
			for _, scenario := range scenarios {
				failures := failuresOf(t, results, scenario)
				switch excepted := slices.Contains(c.exceptions, scenario); {
				case failures == "" && excepted:
					t.Errorf("%s passes, so it is no exception", scenario)
				case failures == "":
					passed++
				case !excepted:
					t.Errorf("%s:%s", scenario, failures)
				}
			}
			t.Logf("%d of %d scenarios pass", passed, len(scenarios))
			checkDocumented(t, c.exceptions)
		})
	}
}

func scoredScenarios(t *testing.T, revision string) []string {
	text, err := os.ReadFile(filepath.Join(harness.NodeModules(t), "@modelcontextprotocol", "conformance", "requirements", revision+".yaml"))
	if err != nil {
		harness.Missing(t, err.Error())
	}
	var requirements struct{ Server []string }
	if err := yaml.Unmarshal(text, &requirements); err != nil {
		t.Fatal(err)
	}
	return requirements.Server
}

func startApp(t *testing.T, revision string) string {
	addr := harness.FreeAddr(t)
	app := exec.CommandContext(t.Context(), harness.Build(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"),
		"-http", addr, fmt.Sprint("-stateless=", revision == harness.Revision2026))
	if err := app.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = app.Wait() })
	harness.Eventually(t, "the app to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "http://" + addr
}

// relayTo adds any token, and changes nothing else: not even Host, which the suite forges.
func relayTo(t *testing.T, address, token string) http.Handler {
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	relay := &httputil.ReverseProxy{FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.Out.Host = r.In.Host; token != "" {
			r.Out.Header.Set("Authorization", "Bearer "+token)
		}
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise the server closes the body under the relay, once a quick answer begins.
		_ = http.NewResponseController(w).EnableFullDuplex()
		relay.ServeHTTP(w, r)
	})
}

// runSuite returns the folder of results. Its exit code also counts the exceptions, so it says nothing.
func runSuite(t *testing.T, revision, endpoint string) string {
	results := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 5*harness.Patience)
	defer cancel()
	suite := exec.CommandContext(ctx, harness.NodeTool(t, "conformance"), "server", "--url", endpoint, "--requirements", revision, "--output-dir", results)
	suite.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	output, err := suite.CombinedOutput()
	if entries, _ := os.ReadDir(results); len(entries) == 0 || ctx.Err() != nil {
		t.Fatalf("the suite did not run: %v\n%s", err, output)
	}
	return results
}

func failuresOf(t *testing.T, results, scenario string) (failures string) {
	files, _ := filepath.Glob(filepath.Join(results, "server-"+scenario+"-20[0-9][0-9]-*", "checks.json"))
	if len(files) != 1 {
		return " it left no result"
	}
	text, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	var checks []struct{ ID, Status, ErrorMessage string }
	if err := json.Unmarshal(text, &checks); err != nil {
		t.Fatal(err)
	}
	for _, check := range checks {
		if check.Status == "FAILURE" {
			failures += "\n\t" + check.ID + ": " + check.ErrorMessage
		}
	}
	return failures
}

func checkDocumented(t *testing.T, exceptions []string) {
	for _, scenario := range exceptions {
		page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "protocol.md"))
		if err != nil || !strings.Contains(string(page), "`"+scenario+"`") {
			t.Errorf("docs/protocol.md does not give the reason why %s fails (%v)", scenario, err)
		}
	}
}
