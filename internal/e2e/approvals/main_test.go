// Package approvals tests held calls through the binary.
package approvals

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const fourEyes = `hold contains {"rule": "four-eyes", "message": "This deletes data."} if input.action.name == "wipe"`

// site is Postern before an app whose tool wipe answers with its arguments.
type site struct {
	*harness.Server
	t   *testing.T
	app *harness.App
}

type setUp struct {
	rules  string // of postern.request; default: fourEyes
	wait   string // default: 0s
	config string
	app    func(*harness.App)
}

func start(t *testing.T, with setUp) *site {
	t.Helper()
	app := harness.NewApp(t)
	app.Tool("wipe", nil, func(_ context.Context, arguments json.RawMessage) string { return "wiped " + string(arguments) })
	if with.app != nil {
		with.app(app)
	}
	return &site{t: t, app: app, Server: harness.Start(t, harness.Options{
		Config: fmt.Sprintf("%sapprovals: {wait: %s}\n%s", app.Config(), cmp.Or(with.wait, "0s"), with.config),
		Files:  map[string]string{"policy/rules.rego": "package postern.request\n\n" + cmp.Or(with.rules, fourEyes)},
	})}
}

func (s *site) setRules(rules string) {
	s.t.Helper()
	s.WriteFile("policy/rules.rego", "package postern.request\n\n"+rules)
	if !s.Reload() {
		s.t.Fatal("the rules were not taken")
	}
}

func (s *site) holds(flags ...string) (holds []approval.HeldCall) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.MustRun(append([]string{"approvals", "list", "--json"}, flags...)...)), &holds); err != nil {
		s.t.Fatal(err)
	}
	return holds
}

// hold calls wipe, which must be held, and returns the id of its hold.
func (s *site) hold(session *mcp.ClientSession, arguments string) string {
	s.t.Helper()
	result := harness.Call(s.t, session, "wipe", arguments)
	if !result.IsError || approvalID(result) == "" || !strings.Contains(harness.Text(result), "pending") {
		s.t.Fatalf("%s is not pending: %s", arguments, harness.Text(result))
	}
	return approvalID(result)
}

func approvalID(result *mcp.CallToolResult) string {
	refusal, _ := result.Meta["postern/refusal"].(map[string]any)
	id, _ := refusal["approval_id"].(string)
	return id
}

// waitState waits for the audit log to say that a hold has reached a state. Any other end fails the test.
func (s *site) waitState(id string, want approval.State) (found harness.Event) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("the hold to be %s", want), func() bool {
		s.t.Helper()
		for _, found = range s.Audit("approval") {
			if state := approval.State(found.Text("state")); found.Text("approval_id") != id {
				continue
			} else if state == want {
				return true
			} else if state.Ended() {
				s.t.Fatalf("the hold ended as %s, want %s: %s", state, want, found.Text("reason"))
			}
		}
		return false
	})
	return found
}

func (s *site) approve(id string, want approval.State) harness.Event {
	s.t.Helper()
	s.MustRun("approvals", "approve", id)
	return s.waitState(id, want)
}

func (s *site) wantRuns(n int) {
	s.t.Helper()
	if calls := s.app.Calls(); len(calls) != n {
		s.t.Fatalf("the app saw %q, want %d calls", calls, n)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}
