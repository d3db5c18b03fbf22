# METADATA
# description: Which tools the settings keep from a caller, for listing and calling alike.
package postern.lib.tools

import data.postern.lib.match

forbidden if {
	some entry in data.settings.tools
	match.applies(entry)
	match.tool(entry.deny)
}

forbidden if {
	some entry in data.settings.tools
	allowed := entry.allow
	match.applies(entry)
	not match.tool(allowed)
}

withheld if {
	data.settings.withhold_unaccepted
	input.tool.status != "accepted"
}
