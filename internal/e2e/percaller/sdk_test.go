package percaller_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestTheTypeScriptSDKAsTheIssuerAndAsTheClient(t *testing.T) {
	t.Parallel()
	node := exec.CommandContext(t.Context(), harness.Need(t, "node"), "testdata/sdk.mjs", harness.NodeModules(t))
	var log strings.Builder
	node.Env, node.Stderr = []string{}, &log
	in, _ := node.StdinPipe()
	out, _ := node.StdoutPipe()
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Wait() })
	lines := bufio.NewScanner(out)
	next := func() string {
		if !lines.Scan() {
			t.Fatalf("node ended: %v\n%s", node.Wait(), &log)
		}
		return lines.Text()
	}

	app := next()
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  notes: {type: mcp, url: %q, per_caller: {oauth: {}}}\n", app)})
	fmt.Fprintln(in, s.URL+"/mcp", harness.Password)
	page := forms.New(nil, s.URL, strings.TrimSuffix(app, "/mcp")).Open(next()).Submit("password", harness.Password).Submit("connect", "notes")
	wantText(t, page.Text(), "notes is connected")
	wantText(t, next(), "may use notes")
}
