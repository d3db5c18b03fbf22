# The app counts only create_task. This counts every way to a new task, for all callers and projects together.
package postern.request

import data.postern.lib.kangentic.call

limit contains {
	"rule": "kangentic-task-cap",
	"key": _kangentic_launch,
	"max": most,
	"cost": _kangentic_new_tasks,
	"message": sprintf(
		"One launch of Kangentic may create %v tasks, and this call counts as %v. Ask the user to restart Kangentic.",
		[most, _kangentic_new_tasks],
	),
} if {
	_kangentic_new_tasks > 0
	most := data.settings.kangentic.tasks_per_launch
}

# An upstream of type mcp cannot tell launches apart, so there the count never starts again.
_kangentic_launch := input.upstream.launch if {
	input.upstream.launch != ""
} else := input.upstream.name

_kangentic_new_tasks := 1 if call.tool in {"add_workflow_task", "create_task", "move_task_to_project"}

_kangentic_new_tasks := count(call.arguments.itemIds) if {
	call.tool == "promote_backlog"
	is_array(call.arguments.itemIds)
}

# The call does not say how many, and the plan could grow between a look-up and the start.
_kangentic_new_tasks := data.settings.kangentic.tasks_per_workflow if call.tool == "start_workflow"

deny contains {
	"rule": "kangentic-task-cap",
	"message": sprintf("A workflow may plan at most %v tasks. Split it.", [data.settings.kangentic.tasks_per_workflow]),
} if {
	call.tool == "save_workflow"
	is_array(call.arguments.tasks)
	count(call.arguments.tasks) > data.settings.kangentic.tasks_per_workflow
}
