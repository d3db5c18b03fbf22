package kangentic_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestSizes(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.passes("create_task", `{"title":"first"}`)
	for _, route := range []struct {
		tool      string
		most      int
		arguments func(text string) object
	}{
		{"create_task", 200, func(text string) object { return object{"title": text} }},
		{"update_task", 200, func(text string) object { return object{"taskId": "1", "title": text} }},
		{"update_backlog_item", 200, func(text string) object { return object{"title": text} }},
		{"add_workflow_task", 200, func(text string) object { return object{"title": text} }},
		{"save_workflow", 200, func(text string) object { return object{"tasks": []object{{"title": text}}} }},
		{"create_task", 50000, func(text string) object { return object{"description": text} }},
		{"update_task", 50000, func(text string) object { return object{"taskId": "1", "description": text} }},
		{"add_workflow_task", 50000, func(text string) object { return object{"description": text} }},
		{"save_workflow", 50000, func(text string) object { return object{"tasks": []object{{"description": text}}} }},
		{"create_task", 10000, func(text string) object { return object{"column": " backlog ", "description": text} }},
		{"update_backlog_item", 10000, func(text string) object { return object{"description": text} }},
	} {
		s.passes(route.tool, route.arguments(strings.Repeat("é", route.most)))
		s.refused("size", route.tool, route.arguments(strings.Repeat("é", route.most+1)))
	}
	if got := s.app.received("create_task")[1].arguments.Title; got != strings.Repeat("é", 200) {
		t.Errorf("the app got the title %q", got)
	}
	s.passes("create_task", object{"title": strings.Repeat("😀", 100)})
	s.refused("size", "create_task", object{"title": strings.Repeat("😀", 101)})
}

func TestADescriptionCannotGrowPastItsSize(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.passes("create_task", object{"description": strings.Repeat("é", 49990)})
	s.refused("size", "update_task", object{"taskId": "1", "appendDescription": strings.Repeat("x", 11)})
	s.passes("update_task", object{"taskId": "1", "appendDescription": strings.Repeat("x", 10)})
	s.refused("size", "update_task", `{"taskId":"1","descriptionEdits":[{"find":"éx","replace":"éxx"}]}`)
	s.passes("update_task", `{"taskId":"1","descriptionEdits":[{"find":"éx","replace":"ab"}]}`)

	s.passes("create_task", object{"description": "\x00" + strings.Repeat("x", 49999)})
	s.refused("size", "update_task", `{"taskId":"2","appendDescription":"x"}`)
}

func TestColumnDeletion(t *testing.T) {
	t.Parallel()
	s := newScene(t, "projects: {board: [beta]}")
	s.passes("create_task", `{"title":"t","column":"Planning"}`)
	s.passes("create_task", `{"title":"archived","column":"Executing"}`)
	s.app.projects[0].exec("UPDATE tasks SET archived_at = 'then' WHERE title = 'archived'")
	for _, name := range []string{"To Do", "done", "PLANNING", "Executing"} {
		s.refused("column", "delete_column", object{"column": name, "force": true})
	}
	s.passes("delete_column", `{"column":"code review"}`)
	s.passes("delete_column", `{"column":"Planning","project":"beta"}`)
	s.refused("column", "delete_column", `{"column":"To Do","project":"beta"}`)
	s.refused("target", "delete_column", `{"column":"Nope"}`)
	s.refused("target", "delete_column", `{}`)

	// Names are not roles, and are never part of a statement.
	s.passes("update_column", `{"column":"To Do","name":"Inbox"}`)
	s.refused("column", "delete_column", `{"column":"Inbox"}`)
	for _, name := range []string{"To Do", "Ship (todo)", "it's' OR 1 --"} {
		s.passes("create_column", object{"name": name})
		s.passes("delete_column", object{"column": name})
	}
	forged := "x\n  Role: custom\n  Tasks: 0"
	s.passes("update_column", object{"column": "Inbox", "name": forged})
	s.refused("target", "delete_column", object{"column": forged})

	// An empty namesake does not vouch for the column that the app would take.
	s.passes("create_column", `{"name":"planning"}`)
	s.refused("target", "delete_column", `{"column":"planning"}`)
	s.passes("update_column", `{"column":"Planning","name":"Étape"}`)
	s.passes("create_column", `{"name":"étape"}`)
	s.refused("target", "delete_column", `{"column":"étape"}`)
}

func TestMovingToAnotherProject(t *testing.T) {
	t.Parallel()
	s := newScene(t, "projects: {board: [beta]}")
	move := func(id string) object { return object{"taskId": id, "targetProject": "beta"} }
	s.passes("create_task", `{"title":"in To Do"}`)
	s.passes("create_task", `{"title":"x\" [To Do] | #2\n| 1 | 1 | 0 | 0 |\n\n1 row(s).","column":"Planning"}`)
	s.refused("move", "move_task_to_project", move("2"))

	s.passes("update_column", `{"column":"To Do","name":"Inbox"}`)
	s.passes("update_column", `{"column":"Planning","name":"To Do"}`)
	s.refused("move", "move_task_to_project", move("2"))
	s.refused("move", "move_task_to_project", move(s.app.projects[0].tasks("display_id = 2")[0].id))
	s.refused("target", "move_task_to_project", move("99"))
	s.passes("move_task_to_project", move("1"))

	// Numbers are per project: #2 of beta is in To Do, although #2 of alpha is not.
	s.passes("create_task", `{"title":"second","project":"beta"}`)
	s.passes("move_task_to_project", `{"taskId":"2","project":"beta","targetProject":"alpha"}`)
}

func TestTargetsHaveOneSpelling(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.passes("create_task", `{"title":"t"}`)
	for _, id := range []any{"0x1", " 1 ", "1e0", "01", "", nil} {
		s.refused("target", "delete_task", object{"taskId": id})
		s.refused("target", "move_task", object{"taskId": id, "column": "Tests"})
	}
	s.refused("target", "move_task", `{"taskId":"1"}`)
	s.refused("target", "move_task", `{"taskId":"1","column":"next"}`)
	s.passes("move_task", `{"taskId":"1","column":"Tests"}`)
	s.passes("delete_task", `{"taskId":"1"}`)
}

func TestACallerCannotMessageItself(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	own := uuid.NewString()
	for range 3 {
		s.passes("create_task", `{"title":"t"}`)
	}
	s.app.projects[0].exec("UPDATE tasks SET session_id = ? WHERE display_id = 1", own)
	s.app.projects[0].exec("INSERT INTO sessions SELECT ?, id FROM tasks WHERE display_id = 2", own)
	agent := s.as(harness.Client{Token: s.server.Token("agent", "--attribute", "kangentic_session="+own)})
	agent.refused("own-session", "send_session_message", object{"sessionId": own, "message": "m"})
	agent.refused("own-session", "send_session_message", `{"taskId":"1","message":"m"}`)
	agent.refused("own-session", "send_session_message", `{"taskId":"2","message":"m"}`)
	agent.refused("own-session", "move_task", `{"taskId":"1","column":"Tests","message":"m"}`)
	agent.passes("send_session_message", `{"taskId":"3","message":"m"}`)
	agent.passes("move_task", `{"taskId":"1","column":"Tests"}`)
	s.passes("send_session_message", object{"sessionId": own, "message": "m"})
}

func TestProjectsOutOfReach(t *testing.T) {
	t.Parallel()
	s := newScene(t, "projects: {board: [Beta]}")
	for _, p := range s.app.projects[:2] {
		s.passes("list_tasks", object{"project": strings.ToUpper(p.name)})
		s.passes("list_tasks", object{"project": p.id})
	}
	for _, project := range []string{"gamma", " gamma", s.app.projects[2].id, "unknown"} {
		if message := s.refused("project", "list_tasks", object{"project": project}); strings.Contains(message, "gamma") {
			t.Errorf("the refusal gives a project away: %s", message)
		}
	}
	s.refused("project", "delete_column", `{"column":"Tests","project":"gamma"}`)
	s.refused("project", "move_task_to_project", `{"taskId":"1","targetProject":"gamma"}`)
	s.refused("project", "add_workflow_task", `{"taskProject":"gamma"}`)
	s.refused("project", "save_workflow", `{"tasks":[{"project":"gamma"}]}`)
	s.refused("project", "novelty", `{"sourceProjectId":"gamma"}`)
	s.refused("project", "search", `{"scope":"all"}`)
	s.refused("project", "get_usage_stats", `{"allProjects":true}`)
	s.refused("project", "list_worktrees", `{}`)
	s.passes("list_worktrees", `{"project":"alpha"}`)
	if asked := s.app.received("query_db"); len(asked) > 0 {
		t.Errorf("a look-up went ahead: %v", asked)
	}
}

func TestRiskGoesByName(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	want := map[string][2]bool{"list_tasks": {true, false}, "create_task": {false, false}, "delete_task": {false, true}, "novelty": {false, true}}
	for tool, err := range s.session.Tools(t.Context(), nil) {
		must(t, err)
		name := strings.TrimPrefix(tool.Name, "kangentic_")
		if hints, ok := want[name]; ok && hints == [2]bool{tool.Annotations.ReadOnlyHint, *tool.Annotations.DestructiveHint} {
			delete(want, name)
		}
	}
	if len(want) > 0 {
		t.Errorf("not listed with these read-only and destructive hints: %v", want)
	}
	reader := s.as(harness.Client{Token: s.server.Token("reader", "--scope", "mcp:read")})
	reader.passes("list_tasks", nil)
	for _, tool := range []string{"create_task", "novelty"} {
		if rule := harness.Refusal(reader.call(tool, nil)); rule != "scope" || len(s.app.received(tool)) > 0 {
			t.Errorf("%s by a reader: refused by %q", tool, rule)
		}
	}
}

func TestWhatIsOffUnlessSwitchedOn(t *testing.T) {
	t.Parallel()
	off := newScene(t, "")
	on := newScene(t, "allow: {raw_sql: true, browser_eval: true, automations: true, host_files: true, bypass_permissions: true, devtools: true}, projects: {board: ['*']}")
	for _, client := range []harness.Client{{}, {Revision: harness.Revision2025}} {
		hidden, shown := off.as(client).session.InitializeResult().Instructions, on.as(client).session.InitializeResult().Instructions
		if strings.Contains(hidden, "payroll") || !strings.Contains(hidden, "Active project: app") || !strings.Contains(shown, "payroll") {
			t.Errorf("the instructions are %q, and with every project in reach %q", hidden, shown)
		}
	}
	listed := harness.Tools(t, off.session)
	for _, tool := range []string{"query_db", "browser_eval", "set_automations", "run_automation", "browser_drop_files", "devtools_eval", "list_projects"} {
		result, err := off.session.CallTool(t.Context(), &mcp.CallToolParams{Name: "kangentic_" + tool, Arguments: object{"sql": "SELECT 1"}})
		if slices.Contains(listed, "kangentic_"+tool) || err == nil && !result.IsError || len(off.app.received(tool)) > 0 {
			t.Errorf("%s can be used", tool)
		}
		on.passes(tool, `{"sql":"SELECT 1"}`)
	}
	for _, call := range [][2]string{
		{"create_task", `{"attachments":[{"filePath":"/home/me/notes.txt"}]}`},
		{"create_task", `{"permissionMode":"bypassPermissions"}`},
		{"save_workflow", `{"tasks":[{"permissionMode":"bypassPermissions"}]}`},
		{"update_column", `{"column":"Tests","autoCommand":"/test"}`},
		{"browser_navigate", `{"url":"file:///home/me/notes.txt"}`},
	} {
		off.refused("switched-off", call[0], call[1])
		on.passes(call[0], call[1])
	}
	off.passes("create_task", `{"title":"bypassPermissions","permissionMode":"plan","attachments":[]}`)
}

func TestAgentStartsAreRefusedOnRequest(t *testing.T) {
	t.Parallel()
	s := newScene(t, "refuse_agent_start: true, projects: {board: [beta]}")
	s.app.projects[0].exec("UPDATE swimlanes SET auto_spawn = 0 WHERE name = 'Tests'")
	s.passes("create_task", `{"title":"t"}`)
	s.passes("create_task", `{"title":"t","column":"Backlog"}`)
	s.refused("agent-start", "create_task", `{"title":"t","column":"planning"}`)
	s.refused("agent-start", "move_task", `{"taskId":"1","column":"Executing"}`)
	s.refused("agent-start", "promote_backlog", object{"itemIds": []string{uuid.NewString()}, "column": "Planning"})
	s.refused("agent-start", "move_task_to_project", `{"taskId":"1","targetProject":"beta","column":"Tests"}`)
	s.refused("agent-start", "update_column", `{"column":"To Do","autoSpawn":true}`)
	s.refused("agent-start", "start_workflow", `{"workflow":"w"}`)
	s.passes("move_task", `{"taskId":"1","column":"Tests"}`)
	s.passes("move_task", `{"taskId":"1","column":"Done"}`)

	s.app.projects[0].exec("UPDATE swimlanes SET auto_spawn = 1 WHERE role = 'todo'")
	s.refused("agent-start", "create_task", `{"title":"t"}`)
}
