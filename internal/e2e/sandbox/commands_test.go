//go:build linux

package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/status"
)

func TestCheckAndStatusTellWhatEachChildMayReach(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	s := harness.New(t, harness.Options{Env: []string{"POSTERN_LANDLOCK_ABI=1"}, Files: map[string]string{"docs/a": ""}, Config: app.Config() + `
		  broken: {type: mcp, command: [cat, /etc/passwd, /], sandbox: {read: [docs, /], network: none}}
		  trusted: {type: mcp, command: ["false"], sandbox: off}`})
	grants := []string{"Landlock 1", s.DataDir + "/homes/broken", s.Dir + "/postern.yaml", "none", "signalling Postern", "off: it has all of Postern's rights"}
	contains(t, s.MustRun("check"), grants...)
	expectStatus := func(code int, parts ...string) {
		t.Helper()
		out := s.Run("status")
		if contains(t, out.Stdout, parts...); out.Code != code {
			t.Errorf("status exited with %d:\n%s%s", out.Code, out.Stdout, out.Stderr)
		}
	}
	expectStatus(1, "not running")

	s.Start()
	expectStatus(1, append(grants, "running since", "ok    app (mcp)", "FAIL  broken (mcp)", "exit status 1")...)
	s.WaitLog(`msg="a confined child failed`)
	contains(t, s.Log(), "write=["+s.DataDir+"/homes/broken]")
	var report status.Report
	if err := json.Unmarshal([]byte(s.Run("status", "--json").Stdout), &report); err != nil || report.OK || !report.Running ||
		len(report.Upstreams) != 3 || report.Upstreams[1].Sandbox.Landlock != 1 || !report.Upstreams[2].Sandbox.Off {
		t.Errorf("the JSON is %+v, %v", report, err)
	}

	s.WriteConfig(app.Config())
	s.Reload()
	expectStatus(0, "can sign in")
	s.MustRun("off")
	harness.Eventually(t, "the server to notice", func() bool { return s.Run("status").Code == 1 })
	expectStatus(1, "postern on")
	s.Kill()
	expectStatus(1, "not running")
}

func TestWithoutLandlockAChildDoesNotStart(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Env: []string{"POSTERN_LANDLOCK_ABI=0"}, Config: "upstreams:\n  app: {type: mcp, command: [sh, -c, 'echo it-ran >&2']}"})
	for _, command := range []string{"check", "status"} {
		out := s.Run(command)
		if contains(t, out.Stdout+out.Stderr, "Landlock is not available", "`sandbox: off`"); out.Code != 1 {
			t.Errorf("%s exited with %d", command, out.Code)
		}
	}
	if strings.Contains(s.Log(), "it-ran") {
		t.Error("the child ran")
	}
}

func TestMistakesInTheSandboxKey(t *testing.T) {
	t.Parallel()
	for keys, says := range map[string]string{
		"no":                                 "expected off, or keys",
		"{raed: [a]}":                        `did you mean "read"`,
		"{network: example.com}":             "expected open, none, or a list",
		"{network: []}":                      "there is no host",
		"{network: }":                        "there is no host",
		"{network: ['https://example.com']}": "no scheme or path",
		"{write: [postern-data/audit]}":      "Postern's own files",
	} {
		out := harness.New(t, harness.Options{Config: "upstreams:\n  app: {type: mcp, command: [cat], sandbox: " + keys + "}"}).Run("check")
		contains(t, out.Stderr, "postern.yaml:2", says)
	}
}

func TestAReloadTakesANewPolicyFolderFromARunningChild(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("upstreams:\n  files: {type: mcp, command: [%q, shared]}\n", harness.NodeTool(t, "mcp-server-filesystem"))
	s := harness.Start(t, harness.Options{Config: config, Files: map[string]string{"shared/rules/a.rego": liveRule, "elsewhere/a.rego": liveRule}})
	s.WaitLog("upstream=files tools=")
	rule := args{"path": s.Dir + "/shared/rules/a.rego"}

	s.WriteConfig(config + "policy: {paths: [elsewhere]}")
	s.Reload()
	works(t, s.Connect(harness.Client{}), "read_text_file", rule)
	if starts := strings.Count(s.Log(), "child started in its sandbox"); starts != 1 {
		t.Errorf("a folder that the child cannot reach made it start %d times", starts)
	}
	s.WriteConfig(config + "policy: {paths: [shared/rules]}")
	s.Reload()
	denied(t, s.Connect(harness.Client{}), "read_text_file", rule)
}

func TestGoRunWorksConfined(t *testing.T) {
	t.Parallel()
	cache, err := exec.Command("go", "env", "GOCACHE").Output() // to save compiling the runtime
	if err != nil {
		t.Fatal(err)
	}
	s := harness.Start(t, harness.Options{
		Config: fmt.Sprintf("upstreams:\n  app: {type: mcp, command: [go, run, main.go], env: {GOCACHE: %q, GOFLAGS: %q}}", strings.TrimSpace(string(cache)), os.Getenv("GOFLAGS")),
		Files:  map[string]string{"go.mod": "module app\n", "main.go": "package main\n\nfunc main() { println(`built`, `and run`) }\n"},
	})
	s.WaitLog("built and run")
}
