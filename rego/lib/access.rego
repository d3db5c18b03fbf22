# METADATA
# description: Which upstreams the settings keep from a caller as a whole.
package postern.lib.access

import data.postern.lib.match

# An upstream that `access` names is for the callers of those entries only.
refused if {
	count(_entries) > 0
	every entry in _entries {
		not match.caller(entry.callers)
	}
}

_entries := [entry | some entry in data.settings.access; match.upstream(entry)]

# The tool lists leave the caller no tool, whatever the upstream has. Its resources
# and prompts then close too, since they often hand over the same data.
no_tools if _denied("*")

no_tools if {
	some entry in _tool_lists
	every allowed in entry.allow {
		_denied(allowed)
	}
}

# METADATA
# description: If so, Postern also closes the upstream when lib.tools forbids each tool that it now lists.
# entrypoint: true
has_tool_lists if count(_tool_lists) > 0

# A denial that fits the text of a pattern fits every name that the pattern does.
_denied(wanted) if {
	some entry in _tool_lists
	match.any_pattern(entry.deny, [wanted])
}

_tool_lists := [entry | some entry in match.having(data.settings.tools, ""); match.applies(entry)]
