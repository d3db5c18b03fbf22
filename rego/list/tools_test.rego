package postern.list_test

import data.postern.list

hidden(kind, name, status) if {
	list.hide with input as {
		"kind": kind,
		"requested": false,
		"tool": {"name": name, "status": status},
		"action": {"name": name, "risk": "destructive"},
		"upstream": {"name": "docs", "profile": "mcp"},
		"caller": {"id": "token:ci", "groups": [], "scopes": ["mcp:read"]},
	}
}

test_writes_stay_listed_for_read_only_callers if {
	not hidden("tool", "drop", "accepted") with data.settings.read_only as ["*"]
}

test_denied_tools_are_hidden if {
	entries := [{"deny": ["drop*"]}, {"callers": ["token:other"], "deny": ["*"]}]
	hidden("tool", "drop_all", "accepted") with data.settings.tools as entries
	not hidden("tool", "search", "accepted") with data.settings.tools as entries
	not hidden("prompt", "drop_all", "") with data.settings.tools as entries
}

test_an_allow_list_hides_the_rest_and_deny_wins if {
	entries := [{"allow": ["get_*"], "deny": ["get_key"]}]
	not hidden("tool", "get_page", "accepted") with data.settings.tools as entries
	hidden("tool", "get_key", "accepted") with data.settings.tools as entries
	hidden("tool", "search", "accepted") with data.settings.tools as entries
	hidden("tool", "search", "accepted") with data.settings.tools as [{"allow": []}]
}

test_unaccepted_tools_are_withheld_on_request if {
	not hidden("tool", "search", "changed") with data.settings.withhold_unaccepted as false
	hidden("tool", "search", "changed") with data.settings.withhold_unaccepted as true
	not hidden("tool", "search", "accepted") with data.settings.withhold_unaccepted as true
	not hidden("resource", "page", "") with data.settings.withhold_unaccepted as true
}
