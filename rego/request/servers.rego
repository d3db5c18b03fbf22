package postern.request

import data.postern.lib.match
import data.postern.lib.servers

deny contains refusal if {
	servers.table
	match.tool_use
	some refusal in data.postern.profile[input.upstream.profile].refusals
}
