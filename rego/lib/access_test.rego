package postern.lib.access_test

import data.postern.list
import data.postern.request

ann := {"id": "oidc:x#1", "email": "Ann@example.com", "groups": [], "scopes": ["mcp:write"]}

base := {
	"upstream": {"name": "memory", "profile": "mcp"},
	"caller": ann,
	"tool": {"name": "", "status": ""},
	"requested": false,
}

denied_by(method, settings) := rules if {
	given := object.union(base, {"method": method, "action": {"name": method, "risk": "read", "arguments": {}}})
	merged := object.union(data.settings, settings)
	rules := {entry.rule | some entry in request.deny} with input as given with data.settings as merged
}

hidden(settings) := {kind |
	some kind in ["tool", "prompt", "resource"]
	given := object.union(base, {"kind": kind, "tool": {"name": "read_graph"}, "action": {"name": "read_graph"}})
	merged := object.union(data.settings, settings)
	list.hide with input as given with data.settings as merged
}

test_an_upstream_is_for_the_callers_of_its_entries if {
	others := {"upstreams": ["memory"], "callers": ["group:hr"]}
	every entries in [[others], [{"upstreams": ["*"], "callers": []}]] {
		hidden({"access": entries}) == {"tool", "prompt", "resource"}
		denied_by("initialize", {"access": entries}) == {"access"}
	}
	every entries in [
		[],
		[{"upstreams": ["docs"], "callers": ["group:hr"]}],
		[others, {"upstreams": ["mem*"], "callers": ["email:ann@example.com"]}],
	] {
		hidden({"access": entries}) == set()
		denied_by("tools/call", {"access": entries}) == set()
	}
}

test_denying_every_tool_closes_the_rest if {
	every entries in [
		[{"deny": ["*"]}],
		[{"deny": ["x", "**"], "upstreams": ["memory"]}],
		[{"allow": []}],
		[{"allow": ["get_a*"], "deny": ["get_*"]}],
		[{"allow": ["search"]}, {"deny": ["search"], "callers": ["email:*@example.com"]}],
	] {
		hidden({"tools": entries}) == {"tool", "prompt", "resource"}
		every method in ["resources/read", "resources/subscribe", "prompts/get", "completion/complete", "acme/export"] {
			denied_by(method, {"tools": entries}) == {"tools"}
		}
		every method in ["initialize", "ping", "resources/list", "notifications/initialized"] {
			denied_by(method, {"tools": entries}) == set()
		}
	}
}

test_denying_some_tools_leaves_the_rest if {
	every entries in [
		[{"deny": ["read_*"]}],
		[{"deny": ["*"], "upstreams": ["docs"]}],
		[{"deny": ["*"], "except_callers": ["email:ann@example.com"]}],
		[{"allow": ["get_*"], "deny": ["get_a*"]}],
	] {
		hidden({"tools": entries}) - {"tool"} == set()
		denied_by("resources/read", {"tools": entries}) == set()
	}
}
