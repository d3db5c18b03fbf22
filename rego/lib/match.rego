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

# This comes first, so that one cached answer serves every tool.
tool(patterns) if "*" in patterns

# A tool answers to its own name, and to that of the action which its profile maps it to.
tool(patterns) if any_pattern(patterns, [input.tool.name, input.action.name])

tool(patterns) if any_pattern(patterns, aliases(input.action.name))

tool(patterns) if prefixed(patterns, array.concat([input.tool.name], aliases(input.action.name)))

# A pattern that starts with the upstream's prefix also fits the names that clients see.
prefixed(patterns, names) if {
	prefix := data.server.prefixes[input.upstream.name]
	some wanted in patterns
	startswith(wanted, prefix)
	some name in names
	name != ""
	_fits_prefixed(wanted, prefix, name)
}

_fits_prefixed(wanted, prefix, name) if pattern(wanted, concat("", [prefix, name]))

# A name that is too long for clients, or has other characters, is tidied and ends in its hash.
_fits_prefixed(wanted, prefix, name) if {
	regex.match(`_[0-9a-f]{8}$`, wanted)
	plain := concat("", [prefix, regex.replace(name, `[^A-Za-z0-9-]`, "_")])
	wanted == concat("_", [substring(plain, 0, 39), substring(crypto.sha256(name), 0, 8)])
}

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

# These give the entries of a list that are worth testing. Each may give more than it says, up to the whole list.
#
# Those that may apply:
candidates(entries) := candidates_named(entries, _aliases(entries))

# The same, for a tool that has further names:
candidates_named(entries, names) := _shortlist(entries, "", "tools", names)

# Those that may apply, and have a key, unless that is "":
having(entries, key) := _shortlist(entries, key, "", [])

# Those that may apply, and name the tool under a key:
naming(entries, key) := _shortlist(entries, key, key, _aliases(entries))

# For a long list Postern answers this from an index, so that 500 entries cost little more than none.
# regal ignore:argument-always-wildcard
_shortlist(entries, _, _, _) := entries

_aliases(entries) := aliases(input.action.name) if {
	entries != []
	data.postern.profile[input.upstream.profile].aliases
} else := []
