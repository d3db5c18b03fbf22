# A tool that a caller's scopes rule out stays listed, so that calling it gets a refusal that says why.
package postern.list

import data.postern.lib.tools

hide if {
	input.kind == "tool"
	tools.forbidden
}

hide if {
	input.kind == "tool"
	tools.withheld
}
