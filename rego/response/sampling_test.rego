package postern.response_test

import data.postern.response

refused(kind, method) if {
	entries := response.deny with input as {"kind": kind, "result": {"method": method}}
	some entry in entries
	entry.rule == "sampling"
}

test_sampling_is_refused_until_switched_on if {
	refused("question", "sampling/createMessage") with data.settings.sampling as false
	not refused("question", "sampling/createMessage") with data.settings.sampling as true
}

test_other_messages_pass if {
	not refused("question", "elicitation/create")
	not refused("result", "sampling/createMessage")
}
