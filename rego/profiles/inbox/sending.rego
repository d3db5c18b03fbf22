# Only a reply that comes through the inbox may use the sending tools of a source's upstream.
package postern.request

import data.postern.lib.match

deny contains {
	"rule": "inbox-only",
	"message": "Messages to this app go through Postern's inbox. Call inbox_propose_reply instead.",
} if {
	input.method == "tools/call"
	input.reply.source == ""
	some source in data.settings.inbox.sources
	source.upstream == input.upstream.name
	match.tool(source.sending_tools)
}
