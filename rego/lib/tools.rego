# METADATA
# description: Which tools the settings keep from a caller, for listing and calling alike.
package postern.lib.tools

import data.postern.lib.match

forbidden if {
	some entry in match.naming(data.settings.tools, "deny")
	match.applies(entry)
	match.tool(entry.deny)
}

forbidden if {
	some entry in match.having(data.settings.tools, "allow")
	entry.allow
	match.applies(entry)
	not _allows(entry)
}

_allows(entry) if {
	entry in match.naming(data.settings.tools, "allow")
	match.tool(entry.allow)
}

withheld if {
	data.settings.withhold_unaccepted
	input.tool.status != "accepted"
}
