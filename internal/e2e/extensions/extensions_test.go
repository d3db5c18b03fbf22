// Package extensions_test runs MCP Apps and tasks through the binary, between official clients and official servers.
package extensions_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
)

func TestMain(m *testing.M) { harness.Main(m) }

// run gives a script to a Node tool on standard input, beside the installed packages so that its imports resolve.
func run(t *testing.T, script string, env []string, command ...string) string {
	t.Helper()
	source, err := os.Open(filepath.Join("testdata", script))
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	var stderr strings.Builder
	tool := exec.CommandContext(t.Context(), command[0], command[1:]...)
	tool.Dir, tool.Stdin, tool.Stderr, tool.Env = filepath.Dir(harness.NodeModules(t)), source, &stderr, append(os.Environ(), env...)
	output, err := tool.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

// waitForTool waits until a child has started, since a merged list does not.
func waitForTool(t *testing.T, s *harness.Server, name string) {
	t.Helper()
	session := s.Connect(harness.Client{})
	harness.Eventually(t, name, func() bool { return strings.Contains(fmt.Sprint(harness.Tools(t, session)), name) })
}

func TestAnOfficialWidgetIsDrawnAndItsButtonCallsItsTool(t *testing.T) {
	t.Parallel()
	script := run(t, "host.mjs", nil, harness.NodeTool(t, "esbuild"), "--bundle", "--format=esm")
	host := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/host.js" {
			w.Header().Set("Content-Type", "text/javascript")
			fmt.Fprint(w, script)
		} else {
			fmt.Fprint(w, `<!doctype html><iframe width="700" height="600"></iframe><script type="module" src="/host.js"></script>`)
		}
	}))
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		policy: {settings: {origins: [%q]}}
		upstreams:
		  clock: {type: mcp, command: [%q, --stdio], prefix: clock_}
		  three: {type: mcp, command: [%q, --stdio]}`, host, harness.NodeTool(t, "mcp-server-basic-vanillajs"), harness.NodeTool(t, "mcp-threejs-server"))})
	waitForTool(t, s, "clock_get-time")
	tab := browser.Open(t)
	for _, c := range [][2]string{{"/mcp", "legacy"}, {"/mcp", "auto"}, {"/mcp/clock", "legacy"}, {"/mcp/clock", "auto"}} {
		tab.Go(host + "?" + url.Values{"url": {s.URL + c[0]}, "era": {c[1]}, "token": {harness.Password}, "tool": {"clock_get-time"}}.Encode())
		const widget = `document.querySelector("iframe").contentDocument`
		var shown string
		awaitAnotherTime := func(what string) {
			before := shown
			harness.Eventually(t, fmt.Sprint(what, c), func() bool {
				shown = browser.Run(tab, chromedp.Evaluate[string](`document.title + (`+widget+`.querySelector("#server-time")?.textContent ?? "")`))
				if strings.HasPrefix(shown, "failed") || strings.Contains(shown, "ERROR") {
					t.Fatalf("%v: the page shows %q", c, shown)
				}
				return strings.HasSuffix(shown, "Z") && shown != before
			})
		}
		awaitAnotherTime("the first result")
		browser.Run(tab, chromedp.Evaluate[chromedp.Void](widget+`.querySelector("#get-time-btn").click()`))
		awaitAnotherTime("the button's result")
		calls := s.Audit("call")
		if last := calls[len(calls)-1]; last.Text("tool") != "get-time" || (last.Text("protocol") == harness.Revision2026) != (c[1] == "auto") {
			t.Errorf("%v: the last call is %v", c, last)
		}
	}
	if dir := os.Getenv("POSTERN_TEST_SCREENSHOTS"); dir != "" {
		_ = os.WriteFile(filepath.Join(dir, "widget.png"), browser.Run(tab, chromedp.FullScreenshot(100)), 0o600) // only for a person to look at
	}

	// A megabyte of minified code, in which one masked name would be a syntax error.
	waitForTool(t, s, "show_threejs_scene")
	want, err := os.ReadFile(filepath.Join(harness.NodeModules(t), "@modelcontextprotocol/server-threejs/dist/mcp-app.html"))
	if err != nil {
		t.Fatal(err)
	}
	got, err := s.Connect(harness.Client{}).ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "ui://threejs/mcp-app.html"})
	if err != nil || got.Contents[0].Text != string(want) {
		t.Errorf("the three.js widget has changed on its way: %v", err)
	}
}

func TestARealTaskRunsToItsMaskedResultForItsCallerAlone(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{
		Config: harness.NewApp(t).Config() + fmt.Sprintf("  all: {type: mcp, command: [%q, stdio], prefix: all_}", harness.NodeTool(t, "mcp-server-everything")),
		Files:  map[string]string{"policy/mask.rego": "package postern.request\n" + `mask contains {"pattern": "SEKRET-[0-9]+"} if input.tool.name == "simulate-research-query"`},
	})
	const tool, report = "all_simulate-research-query", "# Research Report: the vault [postern:redacted]"
	waitForTool(t, s, tool)
	tokens := []string{"TOOL=" + tool, "OWNER=" + s.Token("owner"), "OTHER=" + s.Token("other")}
	for _, path := range []string{"/mcp", "/mcp/all"} {
		got := run(t, "task.mjs", append(tokens, "URL="+s.URL+path), harness.Need(t, "node"), "--input-type=module")
		want := "get refused -32602\nresult refused -32602\ncancel refused -32602\nthe other lists 0\nthe owner lists it true\nresult " + report
		if !strings.HasPrefix(got, want) || strings.Contains(got, "SEKRET") {
			t.Errorf("at %s the client printed:\n%s", path, got)
		}
	}
	// These clients make no tasks, so Postern waits for it.
	for _, revision := range harness.Revisions {
		if got := harness.Text(harness.Call(t, s.Connect(harness.Client{Revision: revision}), tool, `{"topic":"the vault SEKRET-2"}`)); !strings.HasPrefix(got, report) {
			t.Errorf("a %s client got: %s", revision, got)
		}
	}
}
