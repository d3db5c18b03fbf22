# Kanna keeps an agent's change to a card from its GitHub issue, unless the board's allowAgentPush is on.
# But it takes whatever comes through Postern for a person's, so the same line is drawn here.
package postern.request

import data.postern.lib.kanna.app

lookup["kanna-card"] := _kanna_query("board.card.detail", {"cardId": id}) if {
	_kanna_guards_tracker
	input.action.name in {"board.card.move", "board.card.startWork", "board.card.update"}
	id := object.get(input.action.arguments, "cardId", "")
}

lookup["kanna-tracker"] := _kanna_query("board.sync.status", {"boardId": id}) if {
	_kanna_guards_tracker
	id := _kanna_issue_card.boardId
}

lookup["kanna-board"] := {"tool": "get_board", "arguments": {"boardId": id, "pageSize": 1}} if {
	_kanna_guards_tracker
	input.action.name == "board.card.startWork"
	id := _kanna_issue_card.boardId
}

deny contains {
	"rule": "kanna-tracker",
	"message": concat(" ", [
		"This card is a GitHub issue, and Kanna would push the change there as a person's.",
		"Ask the user to make it, or to allow agents' pushes in the board's sync settings.",
		"See also policy.settings.kanna.tracker_changes.",
	]),
} if {
	_kanna_guards_tracker
	not _kanna_start_changes_no_issue
	some binding in app.fact("kanna-tracker").bindings
	binding.direction != "pull"
	not binding.allowAgentPush
}

deny contains {
	"rule": "kanna-tracker",
	"message": "Only a person may say what a board pushes to GitHub. See policy.settings.kanna.tracker_changes.",
} if {
	_kanna_guards_tracker
	input.action.name == "board.sync.bind"
}

_kanna_guards_tracker if {
	input.upstream.profile == "kanna"
	not data.settings.kanna.tracker_changes
}

_kanna_query(command, params) := {"tool": "kanna_command", "arguments": {"type": command, "params": params}}

_kanna_issue_card := detail.card if {
	detail := app.fact("kanna-card")
	is_string(detail.externalRef)
}

# Starting work moves the card as a person. That would reopen a closed issue, or let go of an agent's held edit.
_kanna_start_changes_no_issue if {
	input.action.name == "board.card.startWork"
	_kanna_issue_card.updatedBy.kind != "agent"
	some column in app.fact("kanna-board").view.columns
	column.id == _kanna_issue_card.columnId
	object.get(column, "semantic", null) != "done"
}
