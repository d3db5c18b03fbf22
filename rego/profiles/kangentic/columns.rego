# No argument and no setting forces a deletion past these rules.
package postern.request

import data.postern.lib.kangentic.board
import data.postern.lib.kangentic.call
import data.postern.lib.kangentic.reach

_kangentic_needs_column if {
	call.tool == "delete_column"
	call.spelled("name", call.arguments.column)
}

_kangentic_needs_column if {
	data.settings.kangentic.refuse_agent_start
	call.places_tasks
}

lookup["kangentic_column"] := ask if {
	_kangentic_needs_column
	ask := board.column_lookup
}

lookup["kangentic_column_name"] := ask if {
	_kangentic_needs_column
	ask := board.name_lookup
}

deny contains {
	"rule": "kangentic-target",
	"message": "Exactly one column must have that name. Write it as kangentic_list_columns does, or rename a namesake.",
} if {
	_kangentic_needs_column
	count(reach.outside) == 0
	not board.column
}

deny contains {
	"rule": "kangentic-column",
	"message": "This column has a role (To Do or Done) or is hidden, and cannot be deleted.",
} if {
	call.tool == "delete_column"
	board.column.roles + board.column.hidden > 0
}

deny contains {
	"rule": "kangentic-column",
	"message": sprintf("This column holds %v task(s), archived ones included. Move them out first.", [board.column.tasks]),
} if {
	call.tool == "delete_column"
	board.column.roles == 0
	board.column.tasks > 0
}
