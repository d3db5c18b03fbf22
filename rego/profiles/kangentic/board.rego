# METADATA
# description: |
#   What the guards ask about the board. The app prints titles and names unescaped, so they ask
#   fixed statements whose answers are only numbers. Nothing from a caller enters one unchecked.
package postern.lib.kangentic.board

import data.postern.lib.kangentic.call
import data.postern.lib.kangentic.reach

# Look-ups run before any denial, so each waits until the call's projects are known to be permitted.
_ask(tool, arguments, project_key) := {"tool": tool, "arguments": object.union(arguments, project)} if {
	count(reach.outside) == 0
	project := {"project": call.arguments[project_key] | call.given(project_key)}
}

# length() stops at a NUL, so text that has one is measured in bytes.
task_lookup := _ask("kangentic_query_db", {"sql": sql}, "project") if {
	sql := concat(" ", [
		"SELECT COUNT(*) AS found, TOTAL(s.role = 'todo') AS todo,",
		"TOTAL(CASE WHEN instr(CAST(t.description AS BLOB), x'00')",
		"THEN length(CAST(t.description AS BLOB)) ELSE length(t.description) END) AS characters,",
		sprintf("TOTAL(t.session_id = %[1]s OR t.id IN (SELECT task_id FROM sessions WHERE id = %[1]s)) AS own", [_session]),
		"FROM tasks t JOIN swimlanes s ON s.id = t.swimlane_id WHERE",
		_task_condition,
	])
}

_task_condition := sprintf("t.id = '%s'", [call.arguments.taskId]) if {
	call.spelled_id(call.arguments.taskId)
} else := sprintf("t.display_id = %s", [call.arguments.taskId]) if {
	call.spelled("task", call.arguments.taskId)
}

default _session := "NULL"

_session := _text(call.session)

task := {"found": found, "todo": todo, "characters": characters, "own": own} if {
	[found, todo, characters, own] := _numbers(input.facts.kangentic_task)
}

# The column that the call names, or else the To Do column, which is the app's default.
column_lookup := _ask("kangentic_query_db", {"sql": sql}, _column_project) if {
	sql := concat(" ", [
		"SELECT COUNT(*) AS found, COUNT(s.role) AS roles, TOTAL(s.is_archived) AS hidden,",
		"TOTAL(s.auto_spawn) AS spawns, TOTAL((SELECT COUNT(*) FROM tasks t WHERE t.swimlane_id = s.id)) AS tasks",
		"FROM swimlanes s WHERE",
		_column_condition,
	])
}

_column_condition := "s.role = 'todo'" if {
	not call.given("column")
} else := sprintf("lower(s.name) = lower(%s)", [_text(call.arguments.column)]) if {
	call.spelled("name", call.arguments.column)
}

default _column_project := "project"

_column_project := "targetProject" if call.tool == "move_task_to_project"

_column := {"found": found, "roles": roles, "hidden": hidden, "spawns": spawns, "tasks": tasks} if {
	[found, roles, hidden, spawns, tasks] := _numbers(input.facts.kangentic_column)
}

# SQLite folds the case of ASCII letters only, and the app that of all. So the app is asked which column it takes.
name_lookup := _ask("kangentic_get_column_detail", {"column": call.arguments.column}, _column_project) if {
	call.given("column")
	_column.found == 1
}

# It is undefined unless exactly one column answers to the name, and the app takes that one.
column := _column if {
	_column.found == 1
	_app_agrees
}

_app_agrees if not call.given("column")

_app_agrees if {
	[name] := _start(`Column: (.*)\n`, input.facts.kangentic_column_name)
	_beyond_ascii(name) == _beyond_ascii(call.arguments.column)
}

_beyond_ascii(name) := regex.replace(name, `[[:ascii:]]`, "_")

# The tool has no bound parameters. Hex digits cannot end a literal.
_text(value) := sprintf("CAST(x'%s' AS TEXT)", [hex.encode(value)])

# The one row of a table.
_numbers(result) := [to_number(cell) | some cell in split(row, " | ")] if {
	[row] := _start(`\|.*\|\n\|[ |-]+\|\n\| ((?:\d+ \| )*\d+) \|\n\n1 row\(s\)\.`, result)
}

# The groups of a pattern at the start of an answer, after the line that names another project.
_start(pattern, result) := array.slice(found, 1, count(found)) if {
	anchored := concat("", [`^(?:\[Project: .*\]\n)?`, pattern])
	[found] := regex.find_all_string_submatch_n(anchored, result.content[0].text, 1)
}
