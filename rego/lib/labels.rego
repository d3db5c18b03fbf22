# METADATA
# description: Whether a call returns untrusted content, returns private data, or sends outward.
package postern.lib.labels

import data.postern.lib.destinations
import data.postern.lib.match
import data.postern.lib.servers

# METADATA
# description: The call's labels, from the profile and the settings.
# entrypoint: true
default given := set()

given := ((_from_profile | _added) - _removed) | _unaccepted if {
	input.method in {"tools/call", "prompts/get", "resources/read"}
}

# Resources and prompts are other ways to the same content as the upstream's tools.
_from_profile := own if {
	own := servers.row.labels
} else := {label | some entry in servers.table; some label in entry.labels} - {"outward"}

_added contains label if {
	some entry in match.candidates(data.settings.labels)
	match.applies(entry)
	_risky_enough(entry)
	some label in entry.labels
}

_added contains label if {
	input.method != "tools/call"
	some entry in data.settings.labels
	match.applies(object.remove(entry, ["tools"]))
	some label in entry.labels
	label != "outward"
}

_removed contains label if {
	some entry in match.candidates(data.settings.labels)
	entry.remove
	match.applies(entry)
	_risky_enough(entry)
	_arguments_fit(entry)
	some label in entry.remove
}

# Nobody has looked at what such a tool asks for.
_unaccepted contains "outward" if input.tool.status in {"new", "changed"}

_risky_enough(entry) if not entry.risk

_risky_enough(entry) if {
	least := entry.risk
	input.action.risk in {least, "destructive"}
}

_arguments_fit(entry) if not entry.arguments

_arguments_fit(entry) if {
	listed := entry.arguments
	destinations.fit(input.action.arguments, listed)
}
