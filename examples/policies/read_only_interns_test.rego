package examples.read_only_interns_test

import data.postern.testing

refused(caller, risk) if {
	call := testing.call_with("edit_page", {}, {"caller": caller, "action": {"risk": risk}})
	"interns-read-only" in testing.denied_by(call)
}

test_interns_cannot_write if {
	refused({"groups": ["interns"]}, "write")
	refused({"id": "token:intern-7"}, "destructive")
}

test_interns_can_read if not refused({"groups": ["interns"]}, "read")

test_others_can_write if not refused({"groups": ["staff"]}, "write")
