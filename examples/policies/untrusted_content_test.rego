package examples.untrusted_content_test

import data.postern.request
import data.postern.testing

held(tool, marks) if "send-after-reading" in testing.held_by(testing.call_with(tool, {}, {"caller": {"marks": marks}}))

test_reading_marks_the_caller if {
	{"name": "read-untrusted", "for": "1h"} in request.mark with input as testing.call("read_inbox", {})
}

test_sending_after_reading_is_held if held("send_email", ["read-untrusted"])

test_sending_alone_passes if not held("send_email", [])

test_other_tools_pass_after_reading if not held("search", ["read-untrusted"])
