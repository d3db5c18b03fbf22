package postern.request

import data.postern.lib.match

hold contains object.union(object.filter(entry, ["release_after", "approvers", "quorum"]), {
	"rule": object.get(entry, "name", "approval"),
	"message": object.get(entry, "message", "This call needs a person's approval."),
}) if {
	match.tool_use
	some entry in match.candidates(data.settings.holds)
	match.applies(entry)
	_risky_enough(entry)
}

_risky_enough(entry) if not entry.risk

# Asking about writes includes the destructive ones.
_risky_enough(entry) if {
	least := entry.risk
	input.action.risk in {least, "destructive"}
}
