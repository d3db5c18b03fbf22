# A guard can check only a target that the app will read as the guard does.
package postern.request

import data.postern.lib.kangentic.call

# The arguments that a tool must have, and how each is spelled.
_kangentic_targets := {
	"delete_backlog_item": {"itemId": "id"},
	"delete_board_profile": {"profile": "name"},
	"delete_column": {"column": "name"},
	"delete_task": {"taskId": "task"},
	"delete_workflow": {"workflow": "name"},
	"move_task": {"taskId": "task", "column": "name"},
	"move_task_to_project": {"taskId": "task", "targetProject": "name"},
	"remove_from_workflow": {"workflow": "name", "task": "name"},
	"remove_task_attachment": {"attachmentId": "id"},
	"reorder_tasks": {"column": "name"},
	"update_task": {"taskId": "task"},
}

_kangentic_target_lists := {"promote_backlog": {"itemIds": "id"}, "reorder_tasks": {"taskIds": "task"}}

_kangentic_spellings := {
	"id": "its id, a UUID in lower case",
	"name": "its name, with no control characters and no space at either end",
	"task": "a task's number in plain digits, such as \"12\", or its UUID in lower case",
}

_kangentic_misnamed(key, spelling) := {
	"rule": "kangentic-target",
	"message": sprintf("%s must name its target by %s.", [key, _kangentic_spellings[spelling]]),
}

deny contains _kangentic_misnamed(key, spelling) if {
	some key, spelling in _kangentic_targets[call.tool]
	not call.spelled(spelling, object.get(call.arguments, key, null))
}

deny contains _kangentic_misnamed(sprintf("Each item of the list %s", [key]), spelling) if {
	some key, spelling in _kangentic_target_lists[call.tool]
	not _kangentic_all_spelled(spelling, object.get(call.arguments, key, null))
}

deny contains _kangentic_misnamed(key, spelling) if {
	call.tool == "send_session_message"
	some key, spelling in {"taskId": "task", "sessionId": "id"}
	call.given(key)
	not call.spelled(spelling, call.arguments[key])
}

deny contains {"rule": "kangentic-target", "message": "Give either taskId or sessionId."} if {
	call.tool == "send_session_message"
	count([key | some key in ["taskId", "sessionId"]; call.given(key)]) != 1
}

deny contains {
	"rule": "kangentic-target",
	"message": "Name the column. \"next\" may mean the following column, or one that is called so.",
} if {
	call.tool == "move_task"
	is_string(call.arguments.column)
	lower(call.arguments.column) == "next"
}

_kangentic_all_spelled(spelling, values) if {
	is_array(values)
	every value in values {
		call.spelled(spelling, value)
	}
}
