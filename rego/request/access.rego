package postern.request

import data.postern.lib.access
import data.postern.lib.match

deny contains {
	"rule": "access",
	"message": "This caller may not use this upstream. An administrator can add it to policy.settings.access.",
} if {
	access.refused
}

# What is listed is hidden as well. This also catches the methods of extensions, which no list names.
deny contains {
	"rule": "tools",
	"message": "This caller may use no tool of this upstream, nor anything else of it.",
} if {
	access.no_tools
	not match.tool_use
	not _keeps_the_connection
}

_keeps_the_connection if startswith(input.method, "notifications/")

_keeps_the_connection if input.method in {
	"initialize",
	"logging/setLevel",
	"ping",
	"prompts/list",
	"resources/list",
	"resources/templates/list",
	"resources/unsubscribe",
	"server/discover",
	"session/end",
	"session/listen",
	"subscriptions/listen",
	"tools/list",
}
