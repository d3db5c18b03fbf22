# METADATA
# description: Which projects a call may reach. One token opens them all, so the app's URL confines nothing.
package postern.lib.kangentic.reach

import data.postern.lib.kangentic.call
import data.postern.lib.match

# The projects that the settings add to the upstream's own.
others contains lower(project) if {
	some upstream, projects in data.settings.kangentic.projects
	match.pattern(upstream, input.upstream.name)
	some project in projects
}

everywhere if "*" in others

# The app matches a project by id or name, in any letter case. Empty means the upstream's own.
unlisted contains lower(value) if {
	not everywhere
	some [key, value] in call.members
	regex.match(`project(id|name)?$`, key)
	is_string(value)
	value != ""
	not lower(value) in others
}

outside := unlisted - _other_spellings

# No tool names a project, so a caller cannot forge a line of this list.
_listed := regex.find_all_string_submatch_n(
	`(?m)^- (.+?)( \[active\])? \(id: ([0-9a-f-]{36}), `,
	input.facts.kangentic_projects.content[0].text,
	-1,
)

_permitted contains [lower(name), id] if {
	some [_, name, active, id] in _listed
	true in {active != "", lower(name) in others, id in others}
}

_other_spellings contains id if some [_, id] in _permitted

# An id wins over a name that looks like one.
_other_spellings contains name if {
	some [name, _] in _permitted
	not call.spelled_id(name)
}
