package postern.lib.behind_test

import data.postern.lib.behind
import data.postern.testing

test_only_the_entry_that_forbids_is_named if {
	lists := [{"deny": ["wipe"]}, {"deny": ["other"]}, {"allow": ["search"]}, {"deny": ["wipe"], "callers": ["token:x"]}]
	found := behind.entries({"hidden"}) with input as testing.call("wipe", {})
		with data.settings.tools as lists
	found == {["tools", lists[0]], ["tools", lists[2]]}
}

test_an_entry_needs_its_rule_in_the_record if {
	caps := [{"name": "daily", "tools": ["wipe"], "max": 1}, {"name": "hourly", "tools": ["wipe"], "max": 9}]
	holds := [{"tools": ["wipe"]}, {"tools": ["other"]}]
	sizes := [{"arguments": {"text": 1}}]
	found := behind.entries({"daily", "approval"}) with input as testing.call("wipe", {})
		with data.settings as object.union(data.settings, {"caps": caps, "holds": holds, "sizes": sizes})
	found == {["caps", caps[0]], ["holds", holds[0]]}
}

test_access_is_named_when_it_refuses if {
	access := [{"upstreams": ["*"], "callers": ["token:x"]}]
	found := behind.entries({"access"}) with input as testing.call("wipe", {})
		with data.settings.access as access
	found == {["access", access[0]]}
}
