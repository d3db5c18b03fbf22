package policy_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func newShop(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	app.Tool("refund", nil, func(context.Context, json.RawMessage) string { return "refunded" })
	return app
}

var (
	fence  = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	callID = regexp.MustCompile(`\b[0-9a-f]{20}\b`)
)

// plain evens out what differs between runs: column widths and call ids.
func plain(text string) string {
	return strings.Join(strings.Fields(callID.ReplaceAllString(text, "ID")), " ")
}

// TestGuide follows the guide from top to bottom. It writes each file, runs each
// command and looks for each line of output, and plays the client in between.
func TestGuide(t *testing.T) {
	t.Parallel()
	harness.Need(t, "sh")
	guide, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "policy-guide.md"))
	if err != nil {
		t.Fatal(err)
	}
	app, s := newShop(t), harness.New(t, harness.Options{})
	var refund func(euros string) (refusedBy string)
	afterMove := []string{"", "big-refund"} // on trial, then live

	for _, block := range fence.FindAllStringSubmatch(string(guide), -1) {
		switch kind, text := block[1], block[2]; kind {
		case "rego":
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
			s.WriteFile(name, text)
		case "yaml":
			s.WriteConfig(strings.Replace(text, "http://127.0.0.1:3000/mcp", app.URL, 1))
			s.Start()
			session := s.Connect(harness.Client{Token: s.Token("support")})
			refund = func(euros string) string {
				return harness.Refusal(harness.Call(t, session, "refund", `{"euros":`+euros+`}`))
			}
			for _, euros := range []string{"20", "250", "900"} {
				refund(euros)
			}
		default:
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, want, _ := strings.Cut(step, "\n")
				runStep(t, s.Dir, command, want)
				if !strings.HasPrefix(command, "mv ") {
					continue
				}
				harness.Eventually(t, "the moved files to take effect", func() bool {
					reached := len(app.Calls())
					refusedBy := refund("250")
					if (refusedBy == "") != (len(app.Calls()) == reached+1) || (afterMove[0] == "" && refusedBy != "") {
						t.Fatalf("refused by %q, and the app saw %d more calls", refusedBy, len(app.Calls())-reached)
					}
					return refusedBy == afterMove[0] && len(s.Audit("trial")) > 0
				})
				afterMove = afterMove[1:]
			}
		}
	}
	if len(afterMove) > 0 || refund("100") != "" {
		t.Errorf("the guide skipped %d moves, or its rule refuses a small refund", len(afterMove))
	}
}

func runStep(t *testing.T, dir, command, want string) {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-c", `postern() { "$POSTERN_BINARY" "$@"; }; `+command)
	shell.Dir, shell.Env = dir, append(os.Environ(), "POSTERN_BINARY="+harness.Binary(t), "GORACE=atexit_sleep_ms=0")
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	for line := range strings.Lines(want) {
		if !strings.Contains(plain(string(output)), plain(line)) {
			t.Errorf("%s: the output lacks %q:\n%s", command, line, output)
		}
	}
}

func TestTrialHasNoEffect(t *testing.T) {
	t.Parallel()
	app := newShop(t)
	s := harness.Start(t, harness.Options{
		Config: app.Config() + "\npolicy: {paths: [policy], trial: [trial]}",
		Files: map[string]string{
			"policy/a.rego": "package postern.request\n" + `deny contains {"rule": "live", "message": "No."} if input.action.arguments.text == "barred"`,
			"trial/a.rego": "package postern.request\n" + `mask contains {"pattern": "plain"} if input.action.arguments.text == "plain"
				limit contains {"rule": "none", "key": "", "max": 0, "cost": input.action.arguments.euros} if input.action.name == "refund"`,
		},
	})
	session := s.Connect(harness.Client{})
	for _, c := range []struct{ tool, arguments, want string }{
		{"echo", `{"text":"same"}`, "same"},
		{"echo", `{"text":"plain"}`, "plain"},
		{"echo", `{"text":"barred"}`, "No."},
		{"refund", `{"euros":5}`, "refunded"},
		{"refund", `{}`, "refunded"},
	} {
		if got := harness.Text(harness.Call(t, session, c.tool, c.arguments)); !strings.Contains(got, c.want) {
			t.Errorf("%s %s gave %q, want %q", c.tool, c.arguments, got, c.want)
		}
	}
	if got := app.Calls(); !slices.Equal(got, []string{"echo", "echo", "refund", "refund"}) {
		t.Errorf("the app saw %v", got)
	}
	var got []string
	events := s.Audit("trial")
	for _, e := range events {
		got = append(got, e.Text("live")+" "+e.Text("trial")+" "+e.Text("added")+e.Text("removed"))
	}
	want := []string{`allow allow ["mask"]`, `deny allow ["deny:live"]`, `allow allow ["limit:none"]`, `allow error `}
	if !slices.Equal(got, want) || !strings.Contains(events[3].Text("error"), "a.rego:3") {
		t.Errorf("got %q, want %q\n%v", got, want, events)
	}
}

// The same records that the server writes must replay as unchanged, whatever became of the calls.
func TestReplayOfTheLivePolicyFindsNothing(t *testing.T) {
	t.Parallel()
	app := newShop(t)
	s := harness.Start(t, harness.Options{
		Config: app.Config() + "\npolicy: {paths: [policy], settings: {caps: [{name: two, tools: [refund], max: 2}], tools: [{callers: ['group:guests'], deny: [echo]}]}}",
		Files: map[string]string{
			"policy/a.rego": "package postern.request\n" + `deny contains {"rule": "team", "message": "No."} if { input.action.name == "refund"; input.caller.attributes.team == "red" }`,
			"policy/b.rego": "package postern.response\n" + `deny contains {"rule": "late", "message": "No."} if input.action.arguments.text == "late"`,
			"draft/a.rego":  "package postern.request\n" + `deny contains {"rule": "guests", "message": "No."} if { input.action.name == "refund"; "guests" in input.caller.groups }`,
		},
	})
	for _, token := range []string{harness.Password, s.Token("guest", "--group", "guests"), s.Token("red", "--attribute", "team=red"), s.Token("reader", "--scope", "mcp:read")} {
		session := s.Connect(harness.Client{Token: token})
		for _, arguments := range []string{`{"password":"hunter2"}`, `{"note":"` + strings.Repeat("a", 600) + `"}`, `{}`, `{"a":"[postern:redacted]"}`} {
			harness.Call(t, session, "refund", arguments)
		}
		for _, tool := range []string{"echo", "unknown"} {
			_, _ = session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(`{"text":"late"}`)}) // some are errors
		}
	}
	if out := s.Run("policy", "replay"); out.Code != 0 || strings.Contains(out.Stdout, "Unchanged: 0") {
		t.Errorf("%+v", out)
	}
	out := s.Run("policy", "replay", "draft")
	for _, want := range []string{"2 guests app/refund token:guest", "3 team app/refund token:red", "Newly held: 0 Inconclusive: 0"} {
		if out.Code != 3 || !strings.Contains(plain(out.Stdout), want) {
			t.Errorf("want status 3 and %q, got %+v", want, out)
		}
	}
}
