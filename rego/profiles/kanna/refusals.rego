# What no caller may do with Kanna, and what is off until policy.settings.kanna switches it on.
package postern.request

import data.postern.lib.kanna.app
import data.postern.lib.kanna.processes

deny contains {"rule": "kanna-excluded", "message": sprintf("%s is refused. %s", [input.action.name, reason])} if {
	input.upstream.profile == "kanna"
	some pattern, reason in app.excluded
	glob.match(pattern, null, input.action.name)
}

# Without a command or topic, the profile cannot tell what would run.
deny contains {
	"rule": "kanna-command",
	"message": sprintf("Unknown command or topic %.100s, or params is not an object. See kanna_commands.", [asked]),
} if {
	input.upstream.profile == "kanna"
	input.action.name in {"kanna_command", "kanna_read"}
	asked := json.marshal(object.get(input.action.arguments, "type", ""))
}

# Kanna's frame holds the type and the parameters side by side.
deny contains {"rule": "kanna-command", "message": "params cannot hold a type. Name the command once, in type."} if {
	input.upstream.profile == "kanna"
	input.method == "tools/call"
	contains(input.action.name, ".")
	"type" in object.keys(input.action.arguments)
}

deny contains {
	"rule": "kanna-terminals",
	"message": "Terminals are a shell on Kanna's host, and are off. See policy.settings.kanna.terminals.",
} if {
	input.upstream.profile == "kanna"
	not data.settings.kanna.terminals
	processes.terminal
}

deny contains {
	"rule": "kanna-process-settings",
	"message": sprintf("%s starts a program, and is off. See policy.settings.kanna.process_settings.", [what]),
} if {
	input.upstream.profile == "kanna"
	not data.settings.kanna.process_settings
	some what in processes.settings
}

deny contains {
	"rule": "kanna-server-url",
	"message": "A new url would be sent this MCP server's stored credentials. Delete the server and create it again.",
} if {
	input.upstream.profile == "kanna"
	processes.moves_a_server
}

# A patch does not say whether the server that it changes is a program.
lookup["kanna-settings"] := {"tool": "read_app_settings"} if {
	input.upstream.profile == "kanna"
	not data.settings.kanna.process_settings
	processes.changed_servers != set()
}
