# Each proposal may notify a person, so they are counted at every level, before the inbox sees them.
package postern.request

import data.postern.lib.inbox

limit contains {
	"rule": "proposals-per-thread",
	"key": concat("/", [input.action.arguments.source, input.action.arguments.thread]),
	"max": most,
	"per": "1h",
	"message": sprintf("A thread takes %v proposals an hour. Do not propose again for now.", [most]),
} if {
	_proposing
	most := inbox.guardrails(input.action.arguments.source).proposals_per_thread_per_hour
}

# The agent writes the thread's key, so without this it could fill the table of counters with made-up ones.
limit contains {
	"rule": "proposals-per-caller",
	"key": input.caller.id,
	"max": most,
	"per": "1h",
	"message": sprintf("A caller may make %v proposals an hour.", [most]),
} if {
	_proposing
	most := data.settings.inbox.proposals_per_caller_per_hour
}

_proposing if {
	input.upstream.profile == "inbox"
	input.tool.name == "inbox_propose_reply"
}
