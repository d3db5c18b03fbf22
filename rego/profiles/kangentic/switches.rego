# Arguments that run code or read the host's files. The tools that do so are hidden in hidden.rego.
package postern.request

import data.postern.lib.kangentic.call

deny contains {
	"rule": "kangentic-switched-off",
	"message": sprintf("%s is switched off. Leave it out, or ask the operator to set kangentic.allow.%s.", [what, switch]),
} if {
	call.tool
	some [switch, what] in _kangentic_uses
	not data.settings.kangentic.allow[switch]
}

_kangentic_uses contains ["host_files", "Attaching a file from the host"] if {
	some ["filepath", _] in call.members
}

_kangentic_uses contains ["bypass_permissions", "bypassPermissions"] if {
	some [key, "bypassPermissions"] in call.members
	contains(key, "permission")
}

# It is typed into an agent whenever a task enters the column, as an automation is.
_kangentic_uses contains ["automations", "autoCommand"] if {
	some ["autocommand", command] in call.members
	not command in {null, ""}
}

# javascript: and data: run code, and file: shows the host's files.
_kangentic_uses contains [switch, "A url that starts with neither http:// nor https://"] if {
	startswith(call.tool, "browser_")
	call.given("url")
	not regex.match(`(?i)^https?://`, call.arguments.url)
	some switch in ["browser_eval", "host_files"]
}
