package postern.lib.servers_test

import data.postern.lib.action
import data.postern.lib.flows
import data.postern.lib.labels
import data.postern.lib.servers
import data.postern.testing

# A call as postern.request sees it, with its risk settled.
call(profile, tool, arguments) := object.union(sent, {"action": resolved}) if {
	sent := testing.call_with(tool, arguments, {"upstream": {"profile": profile}})
	resolved := action.resolved with input as sent
}

risk(profile, tool, arguments) := call(profile, tool, arguments).action.risk

refused(profile, tool, arguments) := testing.denied_by(call(profile, tool, arguments))

labels_of(profile, tool, arguments) := found if {
	given := call(profile, tool, arguments)
	found := labels.given with input as given
}

marks_after(given, marks) := found if found := flows.taken_in with input as given with input.caller.marks as marks

stopped(given, marks) if flows.objection with input as given with input.caller.marks as marks

test_no_tool_is_in_two_rows[profile] if {
	some profile
	table := data.postern.profile[profile].tool_table
	names := [name | some row in table; some name in row.tools]
	count(names) == count({name | some name in names})
}

test_the_worst_is_assumed_of_an_unknown_tool if {
	given := testing.call_with("send_all", {}, {
		"upstream": {"profile": "memory"},
		"tool": {"annotations": {"readOnlyHint": true}},
	})
	action.resolved.risk == "destructive" with input as given
	labels.given == {"untrusted", "private", "outward"} with input as given
}

test_a_resource_has_the_content_labels_of_the_tools if {
	read := {"method": "resources/read", "tool": {"name": ""}, "upstream": {"profile": "memory"}}
	labels.given == {"untrusted", "private"} with input as testing.call_with("resources/read", {}, read)
	action.resolved.risk == "read" with input as testing.call_with("resources/read", {}, read)
}

test_listed_hints_are_true if {
	servers.annotations == {"readOnlyHint": true, "destructiveHint": false} with input as call("github", "get_issue", {})
	not servers.annotations.readOnlyHint with input as call("playwright", "browser_snapshot", {})
}
