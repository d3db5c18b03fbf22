package postern.request

import data.postern.lib.kangentic.board
import data.postern.lib.kangentic.call

deny contains {
	"rule": "kangentic-size",
	"message": sprintf("A %s may have %v characters, not %v. Shorten it.", [replace(kind, "_", " "), most, size]),
} if {
	call.tool
	input.action.risk != "read"
	some [kind, text] in _kangentic_texts
	is_string(text)
	most := data.settings.kangentic.sizes[kind]
	size := _kangentic_size(text, most)
	size > most
}

deny contains {
	"rule": "kangentic-size",
	"message": sprintf("A task description may have %v characters, not %v. Add less.", [most, _kangentic_grown]),
} if {
	call.growth > 0
	most := data.settings.kangentic.sizes.task_description
	_kangentic_grown > most
}

_kangentic_texts contains ["title", call.arguments.title]

_kangentic_texts contains [_kangentic_description_kind, call.arguments.description]

_kangentic_texts contains ["title", task.title] if some task in call.arguments.tasks

_kangentic_texts contains ["task_description", task.description] if some task in call.arguments.tasks

default _kangentic_description_kind := "task_description"

_kangentic_description_kind := "backlog_description" if call.to_backlog

_kangentic_description_kind := "backlog_description" if call.tool == "update_backlog_item"

# The app cuts text silently, and counts an emoji as two when it does. So must this, or it would let a cut through.
_kangentic_size(text, most) := count(text) if {
	true in {count(text) > most, (count(text) * 2) <= most}
} else := count(regex.replace(text, `[\x{10000}-\x{10FFFF}]`, "xx"))

_kangentic_grown := call.growth + count(call.arguments.description) if {
	is_string(call.arguments.description)
	count(call.arguments.description) > board.task.characters
} else := call.growth + board.task.characters
