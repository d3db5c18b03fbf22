package examples.provider_groups_test

import data.postern.testing

refused(upstream, groups) if {
	call := testing.call_with("search", {}, {"upstream": {"name": upstream}, "caller": {"groups": groups}})
	"groups" in testing.denied_by(call)
}

test_one_fitting_group_is_enough if not refused("billing", ["staff", "finance"])

test_other_groups_are_refused if refused("billing", ["staff", "platform"])

test_a_caller_without_groups_is_refused if refused("deploy", [])

test_other_upstreams_stay_open if not refused("wiki", [])
