# METADATA
# description: |
#   A tool that is restricted by name would escape if the app renamed it. So when one
#   disappears, Postern gives that upstream's new tools the status "withheld".
package postern.lib.renames

import data.postern.lib.match

# METADATA
# description: Whether the tool is restricted by name, for any caller.
# entrypoint: true
restricted if {
	some entry in _entries
	some key in ["deny", "tools"]
	match.tool([wanted | some wanted in entry[key]; is_string(wanted); trim(wanted, "*") != ""])
}

# Under another name, the tool might fit an allowed pattern.
restricted if {
	some entry in _entries
	some wanted in entry.allow
	is_string(wanted)
	contains(wanted, "*")
	not match.tool(entry.allow)
}

restricted if data.postern.profile[input.upstream.profile].guards_by_name

# Any setting's entries count, a team's own too, except those that make an exception for a tool.
_entries contains entry if {
	walk(data.settings, [path, entry])
	is_object(entry)
	object.filter(entry, ["allow", "deny", "tools"]) != {}
	not array.slice(path, 0, 2) in {["flows", "trusted"], ["masks", "unmasked"]}
	path[0] != "secret_arguments"
	not entry.risk == "read"
	match.upstream(entry)
}
