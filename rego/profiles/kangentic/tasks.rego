package postern.request

import data.postern.lib.kangentic.board
import data.postern.lib.kangentic.call
import data.postern.lib.kangentic.reach

_kangentic_needs_task if call.tool == "move_task_to_project"

_kangentic_needs_task if call.growth > 0

_kangentic_needs_task if {
	_kangentic_messages
	call.session
	call.given("taskId")
}

# A move can carry a message, which is typed into the task's agent too.
_kangentic_messages if {
	call.tool in {"move_task", "send_session_message"}
	call.given("message")
}

lookup["kangentic_task"] := ask if {
	_kangentic_needs_task
	ask := board.task_lookup
}

deny contains {
	"rule": "kangentic-target",
	"message": "Kangentic shows no such task in this project. Find its number with kangentic_list_tasks.",
} if {
	_kangentic_needs_task
	count(reach.outside) == 0
	call.spelled("task", call.arguments.taskId)
	not board.task.found == 1
}

# This goes by the column's role. Any column can be renamed "To Do".
deny contains {
	"rule": "kangentic-move",
	"message": "Only a task in the To Do column can move to another project.",
} if {
	call.tool == "move_task_to_project"
	board.task.found == 1
	board.task.todo != 1
}

deny contains {"rule": "kangentic-own-session", "message": "A caller cannot message its own session."} if {
	_kangentic_messages
	_kangentic_to_itself
}

_kangentic_to_itself if call.arguments.sessionId == call.session

_kangentic_to_itself if board.task.own > 0
