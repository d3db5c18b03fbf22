package replicas_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func TestAnOutageRefusesCallsAndPasses(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	f := start(t, cluster.Database(t), setUp{rules: `limit contains {"rule": "cap", "key": "all", "max": 3} if input.action.name == "wipe"`})
	a, b := f.connect(harness.Client{})
	wantRule(t, a, "wipe", "")

	cluster.Stop()
	if result, err := b.CallTool(t.Context(), &mcp.CallToolParams{Name: "wipe"}); err == nil && harness.Refusal(result) != "store-error" {
		t.Errorf("a capped call was answered: %s", harness.Text(result))
	}
	for _, s := range f.both() {
		harness.Eventually(t, "the replica to be unready", func() bool { return strings.Contains(s.Do(http.MethodGet, "/readyz", "").Body, "cannot be read") })
		refused := s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`)
		wantStatus(t, refused, http.StatusServiceUnavailable)
		wantText(t, refused.Body, "The cause is in its log")
		wantStatus(t, s.Do(http.MethodGet, "/healthz", ""), http.StatusOK)
		s.WaitLog("requests are refused")
		s.WaitLog("connection refused")
	}
	f.wantCalls(1)
	wantFailure(t, f.a, "check that PostgreSQL runs", "token", "list")
	f.a.Reload() // a record that the copy has to catch up with

	cluster.Start()
	for _, s := range f.both() {
		harness.Eventually(t, "the replica to be ready", func() bool { return s.Do(http.MethodGet, "/readyz", "").Status == http.StatusOK })
	}
	a, b = f.connect(harness.Client{})
	wantRule(t, a, "wipe", "")
	wantRule(t, b, "wipe", "")
	wantRule(t, a, "wipe", "cap")
	f.wantCalls(3)
	f.a.Stop()
	out := f.a.MustRun("audit", "verify")
	if head := loggedHead.FindStringSubmatch(f.a.Log())[1]; strings.Count(out, head) != 2 {
		t.Errorf("the files and their copy do not both end in %s:\n%s", head, out)
	}
}
