package postern.flows_test

import data.postern.lib.labels
import data.postern.request
import data.postern.response
import data.postern.testing

mail := [
	{"upstreams": ["app"], "tools": ["read_*"], "labels": ["untrusted", "private"]},
	{"tools": ["send"], "labels": ["outward"]},
	{"tools": ["forward"], "labels": ["private", "outward"]},
]

both := ["private", "untrusted"]

after(marks, tool, arguments) := testing.call_with(tool, arguments, {"caller": {"marks": marks}})

# The effects under these settings of the flow guard.
effects(given, changes) := {[effect, entry.rule] |
	flows := object.union({"action": "hold", "for": "24h", "trusted": [], "destructive": false}, changes)
	rules := {"deny": request.deny, "hold": request.hold, "record": request.record} with input as given
		with data.settings.labels as mail
		with data.settings.flows as flows
	some effect, entries in rules
	some entry in entries
}

held(given, changes) if effects(given, changes) == {["hold", "flow"]}

labels_of(given, entries) := found if found := labels.given with input as given with data.settings.labels as entries

test_only_all_three_together_are_held if {
	held(after(both, "send", {}), {})
	every marks in [[], ["private"], ["untrusted"], ["untrusted", "privateer"]] {
		effects(after(marks, "send", {}), {}) == set()
	}
	effects(after(both, "read_mail", {}), {}) == set()
	effects(after(both, "archive", {}), {}) == set()
}

test_a_call_that_reads_and_sends_at_once if {
	held(after(["untrusted"], "forward", {}), {})
	effects(after([], "forward", {}), {}) == set()
}

test_each_action if {
	every action in ["record", "hold", "deny"] {
		effects(after(both, "send", {}), {"action": action}) == {[action, "flow"]}
	}
	effects(after(both, "send", {}), {"action": "allow"}) == set()
	data.settings.flows.action == "record"
}

test_reading_marks_the_caller if {
	marks := request.mark with input as testing.call("read_mail", {}) with data.settings.labels as mail
	marks == {{"name": "untrusted", "for": "24h"}, {"name": "private", "for": "24h"}}
	request.mark == set() with input as testing.call("read_mail", {})
}

test_trusted_destinations if {
	changes := {"trusted": [{"tools": ["send"], "arguments": {"to": ["*@example.com"]}}]}
	effects(after(both, "send", {"to": "ann@example.com"}), changes) == set()
	held(after(both, "send", {"to": "ann@example.com", "bcc": "eve@evil.test"}), changes)
	held(after(both, "forward", {"to": "ann@example.com"}), changes)
	effects(after(both, "send", {"to": "eve@evil.test"}), {"trusted": [{"callers": ["token:test"]}]}) == set()
}

test_destructive_calls_after_untrusted_content if {
	wipe := testing.call_with("wipe", {}, {"action": {"risk": "destructive"}, "caller": {"marks": ["untrusted"]}})
	held(wipe, {"destructive": true})
	effects(wipe, {}) == set()
	effects(after(["untrusted"], "archive", {}), {"destructive": true}) == set()
}

test_resources_and_prompts_are_content_and_lists_are_not if {
	every method, want in {
		"resources/read": {"untrusted", "private"}, "prompts/get": {"untrusted", "private"},
		"tools/list": set(), "initialize": set(),
	} {
		labels_of(testing.call_with(method, {}, {"method": method, "tool": {"name": ""}}), mail) == want
	}
}

test_labels_by_risk if {
	entries := [{"upstreams": ["app"], "risk": "write", "labels": ["outward"]}]
	labels_of(testing.call("post", {}), entries) == {"outward"}
	labels_of(testing.call_with("get", {}, {"action": {"risk": "read"}}), entries) == set()
}

test_a_label_is_removed_only_for_the_listed_arguments if {
	entries := array.concat(mail, [{"tools": ["read_mail"], "arguments": {"box": ["news"]}, "remove": ["private"]}])
	labels_of(testing.call("read_mail", {"box": "news"}), entries) == {"untrusted"}
	every arguments in [{}, {"box": "inbox"}, {"box": ["news", "inbox"]}] {
		labels_of(testing.call("read_mail", arguments), entries) == {"untrusted", "private"}
	}
}

test_a_tool_that_nobody_has_accepted_is_outward if {
	held(testing.call_with("add", {}, {"tool": {"status": "changed"}, "caller": {"marks": both}}), {})
}

test_an_apps_own_labels_only_tighten if {
	strict := testing.call_with("get", {}, {"ifc": {"integrity": "untrusted", "confidentiality": "private"}})
	{entry.name | some entry in response.mark} == {"untrusted", "private"} with input as strict

	lax := {"ifc": {"integrity": "trusted", "confidentiality": "public"}}
	response.mark == set() with input as testing.call_with("get", {}, lax)
	labels_of(testing.call_with("read_mail", {}, lax), mail) == {"untrusted", "private"}
	closed := {"tool": {"annotations": {"readOnlyHint": true, "openWorldHint": false}}, "caller": {"marks": both}}
	held(testing.call_with("send", {}, closed), {})
}
