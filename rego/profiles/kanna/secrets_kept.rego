# Kanna replaces tokens, headers, env and oauth whole, and a caller who sees them masked cannot repeat them.
# Postern's adapter adds what a patch leaves out. Through Kanna's own /mcp, such a patch has to be refused.
package postern.request

import data.postern.lib.kanna.app

lookup["kanna-settings"] := {"tool": "read_app_settings"} if count(_kanna_replacements) > 0

deny contains {
	"rule": "kanna-keep-secrets",
	"message": "This would delete stored secrets that you cannot see. Make the change in Kanna itself.",
} if {
	count(_kanna_replacements) > 0
	object.get(input.facts["kanna-settings"], ["_meta", "postern/report"], null) == null # only the adapter leaves one
	some [part, id, given] in _kanna_replacements
	count(_kanna_stored(app.fact("kanna-settings"), part, id) - given) > 0
}

_kanna_patch := input.action.arguments.patch if {
	input.upstream.profile == "kanna"
	input.action.name == "settings.writeAppSettingsPatch"
}

# What the patch replaces, of which server, and the names that it gives. An empty list of tokens is meant to delete.
_kanna_replacements contains ["tokens", "", {entry.id | some entry in tokens; is_string(entry.token)}] if {
	tokens := _kanna_patch.claudeAuth.tokens
	tokens != []
}

_kanna_replacements contains [part, update.id, object.keys(given)] if {
	update := _kanna_patch.customMcpServers.update
	some part, given in update.patch
	part in {"env", "headers", "oauth"}
	is_object(given)
}

_kanna_replacements contains ["oauth", state.id, object.keys(state.oauth)] if {
	state := _kanna_patch.customMcpServers.setOAuthState
	is_object(state.oauth)
}

_kanna_stored(settings, part, id) := {entry.id | some entry in settings.claudeAuth.tokens} if {
	part == "tokens"
} else := {name |
	some server in settings.customMcpServers
	server.id == id
	some name in object.keys(object.get(server, part, {}))
}
