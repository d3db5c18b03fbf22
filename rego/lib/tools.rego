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
	entry.allow
	match.applies(entry)
	not match.tool(entry.allow)
}

withheld if {
	data.settings.withhold_unaccepted
	input.tool.status != "accepted"
}
