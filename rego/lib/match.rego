# METADATA
# description: Patterns, and the selectors that the shipped settings share.
package postern.lib.match

import data.postern.lib.email

# Only * is special in a pattern. It stands for any text, or none.
pattern(wanted, text) if wanted == text

pattern(wanted, text) if {
	contains(wanted, "*")
	glob.match(replace(glob.quote_meta(wanted), `\*`, "*"), null, text)
}

any_pattern(patterns, texts) if {
	some wanted in patterns
	some text in texts
	pattern(wanted, text)
}

# A caller is named by its id, by group:NAME or by email:ADDRESS.
caller(patterns) if {
	some wanted in patterns
	pattern(wanted, input.caller.id)
}

caller(patterns) if {
	some wanted in patterns
	startswith(wanted, "group:")
	some group in input.caller.groups
	pattern(trim_prefix(wanted, "group:"), group)
}

caller(patterns) if {
	some wanted in patterns
	startswith(wanted, "email:")
	email.fits(trim_prefix(wanted, "email:"))
}

# The settings about tools also hold for a resource or prompt that a profile maps to a tool's action.
tool_use if input.method == "tools/call"

tool_use if {
	input.method in {"prompts/get", "resources/read"}
	input.action.name != input.method
}

# A tool answers to its own name, and to that of the action which its profile maps it to.
tool(patterns) if any_pattern(patterns, [input.tool.name, input.action.name])

tool(patterns) if any_pattern(patterns, aliases(input.action.name))

# A profile may give an action more names, so that naming a typed tool also selects its generic twin.
default aliases(_) := []

aliases(name) := data.postern.profile[input.upstream.profile].aliases[name]

upstream(entry) if not entry.upstreams

upstream(entry) if any_pattern(entry.upstreams, [input.upstream.name])

# An entry of the settings applies when each selector that it has fits.
applies(entry) if {
	upstream(entry)
	_tools_fit(entry)
	_callers_fit(entry)
	not caller(entry.except_callers)
}

_tools_fit(entry) if not entry.tools

_tools_fit(entry) if tool(entry.tools)

_callers_fit(entry) if not entry.callers

_callers_fit(entry) if caller(entry.callers)
