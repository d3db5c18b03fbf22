package postern.list

import data.postern.lib.access

hide if access.refused

hide if {
	input.kind != "tool"
	access.no_tools
}
