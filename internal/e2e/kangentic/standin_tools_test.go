package kangentic_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
)

type arguments struct {
	Title, Description, AppendDescription, Column, Name string
	Project, TargetProject, TaskID, SQL                 string
	DisplayID                                           int
	ItemIDs                                             []string
}

func (k *standIn) project(selector string, home *project) *project {
	if selector = strings.TrimSpace(selector); selector == "" {
		return home
	}
	for _, p := range k.projects {
		if strings.EqualFold(p.id, selector) || strings.EqualFold(p.name, selector) {
			return p
		}
	}
	return nil
}

func (k *standIn) run(home *project, tool string, a arguments) (text string, failed bool) {
	p, target := k.project(a.Project, home), k.project(a.TargetProject, home)
	switch {
	case !slices.Contains(toolNames, tool):
		return "MCP error -32602: Tool kangentic_" + tool + " not found", true
	case p == nil || target == nil:
		return "No such project.", true
	case tool == "list_projects":
		return lines(k.projects, func(p *project) string {
			return fmt.Sprintf("- %s%s (id: %s, path: /projects/%[1]s)", p.name, when(p == home, " [active]"), p.id)
		}), false
	case tool == "get_session_files":
		return "mcp.json holds " + k.token, false
	case tool == "query_db":
		text, failed = p.queryDB(a.SQL)
	default:
		text, failed = p.run(tool, a, target)
	}
	return when(p != home, fmt.Sprintf("[Project: %s (%.8s)]\n", p.name, p.id)) + text, failed
}

func (p *project) run(tool string, a arguments, target *project) (text string, failed bool) {
	if tool == "create_task" && strings.EqualFold(strings.TrimSpace(a.Column), "backlog") {
		id := uuid.NewString()
		p.backlog[id] = a.Title
		return fmt.Sprintf(`Created backlog task "%s" (priority: None, id: %s)`, a.Title, id), false
	}
	t, found := p.task(a.TaskID)
	if !found && a.TaskID != "" {
		return fmt.Sprintf(`Task "%s" not found`, a.TaskID), true
	}
	if tool != "move_task_to_project" {
		target = p
	}
	c, found := target.column(a.Column)
	if !found {
		return fmt.Sprintf(`Column "%s" not found.`, a.Column), true
	}
	switch tool {
	case "create_task", "add_workflow_task":
		t = p.add(a.Title, a.Description, c)
		return fmt.Sprintf(`Created task "%s" in %s column (#%s, id: %s)`, t.title, c.name, t.number, t.id), false
	case "promote_backlog":
		return fmt.Sprintf("Moved %d item(s) to %s:\n", len(a.ItemIDs), c.name) + lines(a.ItemIDs, func(id string) string {
			return fmt.Sprintf(`- "%s" (task id: %s)`, p.backlog[id], p.add(p.backlog[id], "", c).id)
		}), false
	case "update_task":
		p.exec("UPDATE tasks SET description = ? WHERE id = ?", t.description+a.AppendDescription, t.id)
	case "move_task":
		p.exec("UPDATE tasks SET swimlane_id = CAST(? AS INTEGER) WHERE id = ?", c.id, t.id)
		return fmt.Sprintf(`Moving "%s" (#%s) to %s.`, t.title, t.number, c.name), false
	case "move_task_to_project":
		target.add(t.title, t.description, c)
		p.exec("DELETE FROM tasks WHERE id = ?", t.id)
	case "delete_task":
		p.exec("DELETE FROM tasks WHERE id = ?", t.id)
		return fmt.Sprintf(`Deleted task "%s" (#%s).`, t.title, t.number), false
	case "create_column":
		p.exec("INSERT INTO swimlanes (name) VALUES (?)", a.Name)
	case "update_column":
		p.exec("UPDATE swimlanes SET name = ? WHERE id = ? AND ?1 != ''", a.Name, c.id)
		return fmt.Sprintf(`Updated name for column "%s".`, a.Name), false
	case "delete_column":
		p.exec("DELETE FROM swimlanes WHERE id = ?", c.id)
	default:
		return p.read(tool, a, c), false
	}
	return "Done.", false
}

// read prints titles and names unescaped, as the app does.
func (p *project) read(tool string, a arguments, c column) string {
	switch tool {
	case "list_columns":
		return lines(slices.DeleteFunc(p.columns(), func(c column) bool { return c.hidden }), func(c column) string {
			return fmt.Sprintf("- %s%s: %s task(s)", c.name, when(c.role != "custom", " ("+c.role+")"), c.tasks)
		})
	case "get_column_detail":
		return fmt.Sprintf("Column: %s\n  Role: %s\n  Tasks: %s\n  Auto-spawn: %s\n", c.name, c.role, c.tasks, when(c.spawns, "yes")+when(!c.spawns, "no"))
	case "list_tasks":
		return lines(p.tasks("true"), func(t task) string { return fmt.Sprintf("- [%s] %s (#%s, id: %s)", t.column, t.title, t.number, t.id) })
	case "find_task":
		for _, t := range p.tasks("display_id = ?", a.DisplayID) {
			return fmt.Sprintf("Found 1 task(s):\n- \"%s\" [%s] | #%s, id: %s", t.title, t.column, t.number, t.id)
		}
		return fmt.Sprintf("No tasks found matching #%d.", a.DisplayID)
	}
	return "Done."
}

func (p *project) queryDB(statement string) (text string, failed bool) {
	table, err := p.query(statement)
	switch {
	case err != nil:
		return "Query failed: " + err.Error(), true
	case len(table) == 1:
		return "Query returned 0 rows.", false
	}
	table = slices.Insert(table, 1, slices.Repeat([]string{"---"}, len(table[0])))
	return lines(table, func(row []string) string { return "| " + strings.Join(row, " | ") + " |" }) + fmt.Sprintf("\n\n%d row(s).", len(table)-2), false
}

func lines[T any](items []T, format func(T) string) string {
	var all []string
	for _, item := range items {
		all = append(all, format(item))
	}
	return strings.Join(all, "\n")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
