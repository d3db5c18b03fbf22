package kangentic_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestTheSameClientFollowsARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	for _, revision := range harness.Revisions {
		client := s.as(harness.Client{Revision: revision})
		client.passes("create_task", `{"title":"before"}`)
		s.app.restart()
		client.passes("create_task", `{"title":"after"}`)
	}
}

func TestTheTokenNeverLeaves(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	text := s.passes("get_session_files", nil)
	if text != "mcp.json holds [postern:redacted]" {
		t.Errorf("the client got %q", text)
	}
	s.server.WaitAudit("call", 1)
	if strings.Contains(s.server.Log()+fmt.Sprint(s.server.Audit("")), s.app.token) {
		t.Error("the token is in a log")
	}
}

func TestEachFailureNamesItsCauseAndMend(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tasks_per_launch: 2")
	s.passes("create_task", `{"title":"first"}`)
	good := s.app.fileText()

	must(t, os.Remove(s.app.file()))
	s.fails("mcp-config.json does not exist", "open the project")

	s.app.writeFile(strings.Replace(good, s.app.token, newToken(), 1))
	s.fails("from an earlier launch", "Open the project")

	s.app.writeFile(strings.Replace(good, "127.0.0.1", "localhost", 1))
	s.passes("create_task", `{"title":"the failures were not charged, and the Host is one that the app takes"}`)

	s.app.restart()
	s.app.writeFile(strings.Replace(s.app.fileText(), s.app.projects[0].id, uuid.NewString(), 1))
	s.fails("does not serve the project", "MCP server on")

	s.app.writeFile(s.app.fileText())
	s.app.stop()
	s.fails("not running", "Start Kangentic")
	s.app.start()
	s.fails("not running", "open the project")
	s.app.writeFile(s.app.fileText())
	s.passes("create_task", `{"title":"back"}`)
}

func TestPosternStartsBeforeTheApp(t *testing.T) {
	t.Parallel()
	app := newStandIn(t)
	must(t, os.Remove(app.file()))
	server := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams: {board: {type: kangentic, project_dir: %q}}", app.dir)})
	session, err := server.TryConnect(harness.Client{Path: "/mcp/board"})
	if err == nil {
		_, err = session.ListTools(t.Context(), nil)
	}
	if !strings.Contains(fmt.Sprint(err), "mcp-config.json does not exist") {
		t.Errorf("got %v", err)
	}
	app.writeFile(app.fileText())
	(&scene{t, app, server, server.Connect(harness.Client{Path: "/mcp/board"})}).passes("list_columns", nil)
}

func TestPosternSetsTheURL(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	home, session := "/mcp/"+s.app.projects[0].id, uuid.NewString()
	s.passes("list_tasks", nil)
	s.as(harness.Client{Token: s.server.Token("agent", "--attribute", "kangentic_session="+session)}).passes("list_tasks", nil)
	s.passes("list_tasks", `{"kangentic_session":"forged"}`)
	s.server.Post("/mcp/board/"+s.app.projects[1].id+"/forged", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"kangentic_list_tasks"}}`)
	odd, err := s.server.TryConnect(harness.Client{Token: s.server.Token("odd", "--attribute", "kangentic_session=../"+s.app.projects[1].id)})
	if err == nil {
		_, _ = odd.CallTool(t.Context(), &mcp.CallToolParams{Name: "kangentic_list_tasks"})
	}
	var paths []string
	for _, call := range s.app.received("list_tasks") {
		paths = append(paths, call.path)
	}
	if want := []string{home, home + "/" + session, home}; !slices.Equal(paths, want) {
		t.Errorf("the app was called at %q, want %q", paths, want)
	}
}

func TestRacingCreationsMakeExactlyTheCap(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	sessions := []*mcp.ClientSession{s.session, s.server.Connect(harness.Client{Revision: harness.Revision2025, Token: s.server.Token("second")})}
	var racers sync.WaitGroup
	var refused atomic.Int64
	for racer := range 20 {
		create := func() (*mcp.CallToolResult, error) {
			return sessions[racer%2].CallTool(t.Context(), &mcp.CallToolParams{Name: "kangentic_create_task", Arguments: object{"title": "t"}})
		}
		racers.Go(func() {
			for range 30 {
				result, err := create()
				if err == nil && harness.Refusal(result) == "policy-error" {
					result, err = create() // on a starved machine a decision can time out, which charges nothing
				}
				if err != nil {
					t.Error(err)
				} else if harness.Refusal(result) == "kangentic-task-cap" {
					refused.Add(1)
				}
			}
		})
	}
	racers.Wait()
	if made := len(s.app.projects[0].tasks("true")); made != 500 || refused.Load() != 100 {
		t.Fatalf("600 creations made %d tasks and %d refusals", made, refused.Load())
	}

	s.server.Kill()
	s.server.Start()
	s = s.as(harness.Client{})
	s.refused("task-cap", "create_task", `{"title":"after Postern's restart"}`)
	s.app.restart()
	s.passes("create_task", `{"title":"after the app's restart"}`)
}

func TestEveryRouteToATaskCounts(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tasks_per_launch: 10, tasks_per_workflow: 3, projects: {board: [beta]}")
	items := func(n int) object { return object{"itemIds": slices.Repeat([]string{uuid.NewString()}, n)} }
	s.passes("create_task", `{"title":"1"}`)
	s.passes("create_task", `{"title":"2"}`)
	s.passes("create_task", `{"title":"3","column":"Backlog"}`)
	s.passes("move_task_to_project", `{"taskId":"1","targetProject":"beta"}`)
	s.passes("add_workflow_task", `{"workflow":"w","title":"5"}`)
	s.refused("task-cap", "save_workflow", `{"tasks":[{},{},{},{}]}`)
	s.passes("save_workflow", `{"tasks":[{},{},{}]}`)
	s.passes("start_workflow", `{"workflow":"w"}`)
	s.refused("task-cap", "start_workflow", `{"workflow":"w"}`)
	s.refused("task-cap", "promote_backlog", items(3))
	s.passes("promote_backlog", items(2))

	s.refused("task-cap", "create_task", `{"title":"11","project":"beta"}`)
	s.refused("task-cap", "promote_backlog", items(1))
	s.refused("task-cap", "move_task_to_project", `{"taskId":"2","targetProject":"beta"}`)
	s.refused("task-cap", "add_workflow_task", `{"workflow":"w","title":"11"}`)
	s.passes("update_task", `{"taskId":"2","title":"still editable"}`)
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "kangentic.yaml"))
	must(t, err)
	app := newStandIn(t)
	server := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(string(example), "127.0.0.1:8780", "${ADDR}"),
		Env:    []string{"POSTERN_PASSWORD=" + harness.Password, "KANGENTIC_PROJECT=" + app.dir},
	})
	s := &scene{t, app, server, server.Connect(harness.Client{})}
	s.passes("create_task", `{"title":"t"}`)
	s.refused("agent-start", "move_task", `{"taskId":"1","column":"Planning"}`)
}
