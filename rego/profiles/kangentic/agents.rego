# A task that lands in an auto-spawn column starts an agent, with the task's text as its prompt.
package postern.request

import data.postern.lib.kangentic.board
import data.postern.lib.kangentic.call

deny contains {"rule": "kangentic-agent-start", "message": sprintf("%s, which is left to the user.", [cause])} if {
	call.tool
	data.settings.kangentic.refuse_agent_start
	some cause in _kangentic_agent_starts
}

_kangentic_agent_starts contains "A task in this column would start an agent" if {
	call.places_tasks
	board.column.spawns > 0
}

_kangentic_agent_starts contains "Switching auto-spawn on would start agents for the column's tasks" if {
	call.tool == "update_column"
	call.arguments.autoSpawn == true
}

_kangentic_agent_starts contains "A board profile can make a column start agents" if {
	call.tool in {"create_task", "update_task", "update_board_profile"}
	call.given("profile")
}

# Their arguments do not say which columns the tasks will enter.
_kangentic_agent_starts contains "This would start agents" if call.tool in {
	"add_workflow_task",
	"remove_from_workflow",
	"resume_workflow",
	"run_automation",
	"start_workflow",
	"unlink_workflow_tasks",
}
