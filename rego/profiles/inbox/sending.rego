# Only a reply that comes through the inbox may use the sending tools of a source's upstream.
package postern.request

import data.postern.lib.match

deny contains {
	"rule": "inbox-only",
	"message": "Postern's inbox handles this app's messages. To send one, call inbox_propose_reply.",
} if {
	input.method == "tools/call"
	input.reply.source == ""
	some source in data.settings.inbox.sources
	source.upstream == input.upstream.name
	match.tool(source.sending_tools)
}
