package postern.request

import data.postern.lib.match

# mcp:write includes mcp:read, since a client cannot even connect without reading.
deny contains {"rule": "scope", "message": "This needs the scope mcp:read, which the caller lacks."} if {
	input.action.risk == "read"
	not "mcp:read" in input.caller.scopes
	not "mcp:write" in input.caller.scopes
}

deny contains {"rule": "scope", "message": "This may change data, so it needs the scope mcp:write."} if {
	input.action.risk != "read"
	not "mcp:write" in input.caller.scopes
}

deny contains {"rule": "read-only", "message": "This may change data, and the caller is read-only."} if {
	input.action.risk != "read"
	match.caller(data.settings.read_only)
}
