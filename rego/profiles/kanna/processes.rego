# METADATA
# description: The ways, other than an agent, in which a request has Kanna run a program of the caller's choosing.
package postern.lib.kanna.processes

import data.postern.lib.kanna.app

terminal if startswith(input.action.name, "terminal.")

terminal if input.action.name == "topic.terminal"

terminal if {
	input.action.name == "system.openExternal"
	input.action.arguments.action == "open_terminal"
}

_patch := input.action.arguments.patch if input.action.name == "settings.writeAppSettingsPatch"

_patch := {"cloudflareTunnel": input.action.arguments.patch} if input.action.name == "appSettings.setCloudflareTunnel"

_patch := {"editor": input.action.arguments.editor} if input.action.name == "system.openExternal"

_remote := {"http", "sse", "ws"}

# Kanna starts a stdio server as soon as it is saved, even as disabled.
settings contains "Saving a stdio MCP server" if {
	server := _patch.customMcpServers.create
	not server.transport in _remote
}

settings contains "Saving a stdio MCP server" if {
	transport := _patch.customMcpServers.update.patch.transport
	not transport in _remote
}

settings contains "Changing an MCP server that is not a known remote one" if {
	some id in changed_servers
	not id in _remote_servers
}

settings contains "Setting an editor's command" if "commandTemplate" in _keys(_patch.editor)

settings contains "Setting the path of cloudflared" if "cloudflaredPath" in _keys(_patch.cloudflareTunnel)

# Later versions run a NATS server, and load plugins, when these say so.
settings contains sprintf("Changing %s", [key]) if {
	some key in _keys(_patch)
	key in {"installedPlugins", "plugins", "serviceBus"}
}

# Kanna would send the server's stored headers and tokens to the new address.
moves_a_server if "url" in _keys(_patch.customMcpServers.update.patch)

changed_servers contains object.get(_patch.customMcpServers, ["update", "id"], null) if {
	"update" in _keys(_patch.customMcpServers)
}

changed_servers contains _patch.customMcpServers.setEnabled.id if _patch.customMcpServers.setEnabled.enabled

_remote_servers contains server.id if {
	some server in app.fact("kanna-settings").customMcpServers
	server.transport in _remote
}

_keys(value) := object.keys(value) if is_object(value)
