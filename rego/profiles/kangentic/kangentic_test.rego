package postern.profile.kangentic_test

import data.postern.list
import data.postern.profile.kangentic
import data.postern.request

# A team's own settings must not change what these tests mean.
settings := {
	"tasks_per_launch": 500,
	"tasks_per_workflow": 3,
	"sizes": {"title": 4, "task_description": 10, "backlog_description": 6},
	"projects": {"board": ["Beta"], "other": ["gamma"]},
	"allow": {},
	"refuse_agent_start": false,
}

alpha := "aaaaaaaa-0000-4000-8000-000000000000"

beta := "bbbbbbbb-0000-4000-8000-000000000000"

own_session := "5e551011-0000-4000-8000-000000000000"

call_of(tool, arguments, facts) := {
	"method": "tools/call",
	"upstream": {"name": "board", "profile": "kangentic", "launch": "first"},
	"tool": {"name": name, "status": "accepted"},
	"action": {"name": name, "arguments": arguments, "risk": "write", "has_placeholder": false},
	"caller": {"id": "token:a", "groups": [], "scopes": ["mcp:write"], "attributes": {"kangentic_session": own_session}},
	"facts": facts,
} if {
	name := concat("", ["kangentic_", tool])
}

decide(tool, arguments, facts, changes) := effects if {
	call := call_of(tool, arguments, facts)
	merged := object.union(settings, changes)
	effects := {"deny": request.deny, "limit": request.limit, "lookup": request.lookup} with input as call
		with data.settings.kangentic as merged
}

denied_under(tool, arguments, facts, changes) := {trim_prefix(entry.rule, "kangentic-") |
	some entry in decide(tool, arguments, facts, changes).deny
	startswith(entry.rule, "kangentic-")
}

denied_by(tool, arguments, facts) := denied_under(tool, arguments, facts, {})

charges(tool, arguments) := {[entry.key, entry.cost] |
	some entry in decide(tool, arguments, {}, {}).limit
	entry.rule == "kangentic-task-cap"
}

answer(text) := {"content": [{"type": "text", "text": text}]}

table(row) := sprintf("| a | b |\n| --- | --- |\n| %s |\n\n1 row(s).", [row])

task(row) := {"kangentic_task": answer(table(row))}

column(row, name) := {
	"kangentic_column": answer(table(row)),
	"kangentic_column_name": answer(sprintf("Column: %s\n  Role: custom", [name])),
}

projects := {"kangentic_projects": answer(concat("\n", [
	sprintf("- alpha [active] (id: %s, path: /a)", [alpha]),
	sprintf("- beta (id: %s, path: /b)", [beta]),
	"- gamma (id: cccccccc-0000-4000-8000-000000000000, path: /c)",
]))}

test_risk_goes_by_name if {
	every name, risk in {
		"kangentic_list_tasks": "read",
		"kangentic_create_task": "write",
		"kangentic_delete_task": "destructive",
		"kangentic_list_novelties": "destructive",
		"list_tasks": "destructive",
	} {
		kangentic.action == {"risk": risk} with input.tool as {"name": name, "annotations": {"readOnlyHint": true}}
	}
	not kangentic.action with input.tool as {"name": ""}
	kangentic.annotations.readOnlyHint == false with input.action.risk as "write"
}

test_every_route_to_a_task_is_charged if {
	every tool in ["create_task", "move_task_to_project", "add_workflow_task"] {
		charges(tool, {}) == {["first", 1]}
	}
	charges("promote_backlog", {"itemIds": [alpha, beta]}) == {["first", 2]}
	charges("start_workflow", {}) == {["first", 3]}
	charges("update_task", {}) == set()
	denied_by("save_workflow", {"tasks": [{}, {}, {}]}, {}) == set()
	denied_by("save_workflow", {"tasks": [{}, {}, {}, {}]}, {}) == {"task-cap"}
}

test_sizes if {
	every row in [
		["create_task", {"title": "éééé"}, {"title": "abcde"}],
		["create_task", {"title": "😀😀"}, {"title": "😀😀a"}],
		["create_task", {"description": "0123456789"}, {"description": "0123456789a"}],
		["create_task", {"column": "Backlogs", "description": "0123456"}, {"column": " BACKLOG ", "description": "0123456"}],
		["update_backlog_item", {"description": "012345"}, {"description": "0123456"}],
		["add_workflow_task", {"title": "abcd"}, {"title": "abcde"}],
		["save_workflow", {"tasks": [{"title": "abcd"}]}, {"tasks": [{"title": "a"}, {"title": "abcde"}]}],
		["save_workflow", {"tasks": [{"description": "a"}]}, {"tasks": [{"description": "0123456789a"}]}],
	] {
		denied_by(row[0], row[1], {}) == set()
		denied_by(row[0], row[2], {}) == {"size"}
	}
}

test_a_description_cannot_grow_past_its_size if {
	eight := task("1 | 0 | 8 | 0")
	denied_by("update_task", {"taskId": "1", "appendDescription": "ab"}, eight) == set()
	denied_by("update_task", {"taskId": "1", "appendDescription": "abc"}, eight) == {"size"}
	edits := [{"find": "a", "replace": "abc"}]
	denied_by("update_task", {"taskId": "1", "descriptionEdits": edits}, eight) == set()
	denied_by("update_task", {"taskId": "1", "descriptionEdits": edits, "appendDescription": "a"}, eight) == {"size"}
	denied_by("update_task", {"taskId": "1", "description": "0123456789", "appendDescription": "a"}, eight) == {"size"}
}

test_targets_have_one_spelling if {
	denied_by("delete_task", {"taskId": "12"}, {}) == set()
	denied_by("delete_task", {"taskId": alpha}, {}) == set()
	denied_by("delete_task", {}, {}) == {"target"}
	every id in ["", "0x2", " 2 ", "2e0", "02", "2.0", "2\n", "#2", 2, upper(alpha), "1 OR 1"] {
		denied_by("delete_task", {"taskId": id}, {}) == {"target"}
		decide("move_task_to_project", {"taskId": id, "targetProject": "beta"}, {}, {}).lookup == {}
	}
	denied_by("move_task", {"taskId": "1", "column": "Code Review"}, {}) == set()
	every name in ["", " Tests", "a\nb", "Next", null] {
		denied_by("move_task", {"taskId": "1", "column": name}, {}) == {"target"}
	}
	denied_by("promote_backlog", {"itemIds": "all"}, {}) == {"target"}
}

test_only_an_empty_column_without_a_role_is_deleted if {
	named := {"column": "étape"}
	denied_by("delete_column", named, column("1 | 0 | 0 | 1 | 0", "éTAPE")) == set()
	denied_by("delete_column", named, column("1 | 1 | 0 | 0 | 0", "étape")) == {"column"}
	denied_by("delete_column", named, column("1 | 0 | 1 | 0 | 0", "étape")) == {"column"}
	denied_by("delete_column", {"column": "étape", "force": true}, column("1 | 0 | 0 | 0 | 2", "étape")) == {"column"}
	denied_by("delete_column", named, column("2 | 0 | 0 | 0 | 0", "étape")) == {"target"}
	denied_by("delete_column", named, column("1 | 0 | 0 | 0 | 0", "Étape")) == {"target"}
	denied_by("delete_column", named, {"kangentic_column": answer("A new format")}) == {"target"}
}

test_only_a_task_in_to_do_changes_project if {
	move := {"taskId": "3", "targetProject": "beta"}
	denied_by("move_task_to_project", move, task("1 | 1 | 0 | 0")) == set()
	denied_by("move_task_to_project", move, task("1 | 0 | 0 | 0")) == {"move"}
	denied_by("move_task_to_project", move, task("0 | 0 | 0 | 0")) == {"target"}
	denied_by("move_task_to_project", move, {"kangentic_task": answer("A new format")}) == {"target"}
	elsewhere := answer(concat("\n", ["[Project: beta (bbbbbbbb)]", table("1 | 1 | 0 | 0")]))
	denied_by("move_task_to_project", move, {"kangentic_task": elsewhere}) == set()
}

test_a_caller_cannot_message_itself if {
	denied_by("send_session_message", {"sessionId": alpha, "message": "m"}, {}) == set()
	denied_by("send_session_message", {"sessionId": own_session, "message": "m"}, {}) == {"own-session"}
	denied_by("send_session_message", {"sessionId": upper(own_session), "message": "m"}, {}) == {"target"}
	denied_by("send_session_message", {"message": "m"}, {}) == {"target"}
	every tool in ["send_session_message", "move_task"] {
		denied_by(tool, {"taskId": "1", "column": "a", "message": "m"}, task("1 | 0 | 0 | 0")) == set()
		denied_by(tool, {"taskId": "1", "column": "a", "message": "m"}, task("1 | 0 | 0 | 1")) == {"own-session"}
	}
}

test_projects_by_any_spelling if {
	every project in ["", "ALPHA", alpha, "beta", beta] {
		denied_by("list_tasks", {"project": project}, projects) == set()
	}
	every arguments in [
		{"project": "gamma"}, {"project": " "}, {"readProject": "gamma"}, {"tasks": [{"project": "gamma"}]},
		{"scope": "all"}, {"allProjects": true}, {"includeOtherProjects": true},
	] {
		denied_by("search", arguments, projects) == {"project"}
		denied_under("search", arguments, {}, {"projects": {"*": ["*"]}}) == set()
	}
	denied_by("list_worktrees", {}, {}) == {"project"}
}

test_nothing_is_looked_up_in_a_project_out_of_reach if {
	lookups := decide("delete_column", {"column": "a", "project": "gamma"}, projects, {}).lookup
	object.keys(lookups) == {"kangentic_projects"}
}

test_switches if {
	every row in [
		["create_task", {"attachments": [{"filePath": "/etc/passwd"}]}, {"host_files": true}],
		["create_column", {"permissionMode": "bypassPermissions"}, {"bypass_permissions": true}],
		["create_board_profile", {"columns": {"a": {"permissionMode": "bypassPermissions"}}}, {"bypass_permissions": true}],
		["update_column", {"autoCommand": "/run"}, {"automations": true}],
		["browser_navigate", {"url": "javascript:1"}, {"browser_eval": true, "host_files": true}],
	] {
		denied_by(row[0], row[1], {}) == {"switched-off"}
		denied_under(row[0], row[1], {}, {"allow": row[2]}) == set()
	}
	denied_by("update_column", {"autoCommand": null, "description": "a", "permissionMode": "plan"}, {}) == set()
}

hidden(tool, changes) if {
	call := call_of(tool, {}, {})
	merged := object.union(settings, changes)
	list.hide with input as call with data.settings.kangentic as merged
}

test_hidden_tools if {
	every tool, changes in {
		"query_db": {"allow": {"raw_sql": true}},
		"set_automations": {"allow": {"automations": true}},
		"browser_eval": {"allow": {"browser_eval": true}},
		"browser_drop_files": {"allow": {"host_files": true}},
		"devtools_eval": {"allow": {"devtools": true}},
		"get_ipc_log": {"projects": {"board": ["*"]}},
		"get_recent_crashes": {"projects": {"board": ["*"]}},
		"list_projects": {"projects": {"board": ["*"]}},
	} {
		hidden(tool, {})
		not hidden(tool, changes)
	}
}

test_agent_starts_are_refused_on_request if {
	on := {"refuse_agent_start": true}
	move := {"taskId": "1", "column": "a"}
	denied_by("move_task", move, {}) == set()
	denied_under("move_task", move, column("1 | 0 | 0 | 0 | 0", "a"), on) == set()
	denied_under("move_task", move, column("1 | 0 | 0 | 1 | 0", "a"), on) == {"agent-start"}
	denied_under("create_task", {}, column("1 | 1 | 0 | 1 | 0", ""), on) == {"agent-start"}
	denied_under("create_task", {"column": "Backlog"}, {}, on) == set()
	denied_under("update_column", {"autoSpawn": true}, {}, on) == {"agent-start"}
	denied_under("start_workflow", {}, {}, on) == {"agent-start"}
}
