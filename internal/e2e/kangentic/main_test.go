package kangentic_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// scene is a client, Postern and the stand-in behind it.
type scene struct {
	t       *testing.T
	app     *standIn
	server  *harness.Server
	session *mcp.ClientSession
}

// newScene takes the inside of policy.settings.kangentic.
func newScene(t *testing.T, settings string) *scene {
	t.Helper()
	app := newStandIn(t)
	server := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		upstreams: {board: {type: kangentic, project_dir: %q}}
		policy: {settings: {kangentic: {%s}}}`, app.dir, settings)})
	return &scene{t, app, server, server.Connect(harness.Client{})}
}

// as is the same scene with another client.
func (s scene) as(client harness.Client) *scene {
	s.session = s.server.Connect(client)
	return &s
}

func (s *scene) call(tool string, arguments any) *mcp.CallToolResult {
	s.t.Helper()
	return harness.Call(s.t, s.session, "kangentic_"+tool, arguments)
}

// passes expects a call to succeed, and returns its text.
func (s *scene) passes(tool string, arguments any) string {
	s.t.Helper()
	before := len(s.app.received(tool))
	result := s.call(tool, arguments)
	if result.IsError || len(s.app.received(tool)) == before {
		s.t.Errorf("%s %.200v did not pass: %s", tool, arguments, harness.Text(result))
	}
	return harness.Text(result)
}

// refused expects the rule kangentic-NAME to keep a call from the app, and returns its message.
func (s *scene) refused(rule, tool string, arguments any) string {
	s.t.Helper()
	before := len(s.app.received(tool))
	result := s.call(tool, arguments)
	if got := harness.Refusal(result); got != "kangentic-"+rule {
		s.t.Errorf("%s %.200v: refused by %q, want kangentic-%s: %.300s", tool, arguments, got, rule, harness.Text(result))
	}
	if len(s.app.received(tool)) != before {
		s.t.Errorf("%s %.200v reached the app", tool, arguments)
	}
	return harness.Text(result)
}

// fails expects a call to end in an error that has all the words.
func (s *scene) fails(words ...string) {
	s.t.Helper()
	result, err := s.session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: "kangentic_create_task", Arguments: object{"title": "t"}})
	text := fmt.Sprint(err)
	if err == nil {
		text = when(result.IsError, harness.Text(result))
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.t.Errorf("the error %q lacks %q", text, word)
		}
	}
}

type object = map[string]any
