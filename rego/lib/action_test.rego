package postern.lib.action_test

import data.postern.lib.action

risk_of(method, tool, annotations) := risk if {
	risk := action.resolved.risk with input as {
		"method": method,
		"tool": {"name": tool, "annotations": annotations},
		"upstream": {"name": "docs", "profile": "mcp"},
	}
}

test_risk_from_annotations if {
	risk_of("tools/call", "t", {"readOnlyHint": true, "destructiveHint": true}) == "read"
	risk_of("tools/call", "t", {"destructiveHint": false}) == "write"
	risk_of("tools/call", "t", {"readOnlyHint": "true"}) == "destructive"
	risk_of("tools/call", "t", {}) == "destructive"
}

test_methods_that_only_read if {
	every method in ["initialize", "tools/list", "resources/read", "notifications/cancelled", "session/end"] {
		risk_of(method, "", {}) == "read"
	}
	risk_of("tasks/cancel", "", {}) == "read"
	every method in ["tasks/purge", "vendor/wipe"] {
		risk_of(method, "", {}) == "destructive"
	}
}

test_a_tool_named_like_a_method_is_a_tool if {
	risk_of("tools/call", "ping", {}) == "destructive"
	risk_of("tools/call", "notifications/send", {}) == "destructive"
}

test_the_first_fitting_setting_wins_and_only_for_tools if {
	entries := [
		{"upstreams": ["other"], "tools": ["*"], "risk": "read"},
		{"tools": ["get_*"], "risk": "write"},
		{"tools": ["*"], "risk": "destructive"},
	]
	risk_of("tools/call", "get_key", {"readOnlyHint": true}) == "write" with data.settings.risk as entries
	risk_of("tools/call", "search", {"readOnlyHint": true}) == "destructive" with data.settings.risk as entries
	risk_of("ping", "", {}) == "read" with data.settings.risk as entries
}
