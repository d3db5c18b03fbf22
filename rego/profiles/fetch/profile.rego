# METADATA
# description: The Python package mcp-server-fetch.
package postern.profile.fetch

import data.postern.lib.hosts
import data.postern.lib.servers

# METADATA
# description: Whatever is in the URL reaches its host.
# entrypoint: true
tool_table := [{"risk": "read", "labels": {"untrusted", "outward"}, "tools": {"fetch"}}]

# The server's prompt fetches a URL just as its tool does.
action := {"name": "fetch", "arguments": object.get(input.action.arguments, "arguments", {}), "risk": "read"} if {
	input.method == "prompts/get"
}

tool_override := {"labels": {"untrusted", "private", "outward"}} if {
	hosts.url(_url)
	hosts.private(_url)
}

refusals contains servers.url_refusal(_url, "fetch", data.settings.fetch.hosts)

_url := object.get(input.action.arguments, "url", "")

# METADATA
# description: The URL changes a call's labels, and never its risk.
# entrypoint: true
fixed_action := true
