package postern.profile.nats_test

import data.postern.lib.subjects
import data.postern.request
import data.postern.response

test_inside_and_overlap if {
	every row in [
		["A.x", "A.*", true, true],
		["A.*", "A.>", true, true],
		["A.*.c", "A.>", true, true],
		["A.>", "A.*", false, true],
		["A.>", "A.*.>", false, true],
		["*.x", "A.>", false, true],
		["A.*.x", "A.secret.>", false, true],
		["A", "A.>", false, false],
		["a.x", "A.>", false, false],
		["A.xy", "A.x*", false, false],
	] {
		[true | subjects.inside(row[0], row[1])] == [true | row[2]]
		[true | subjects.overlap(row[0], row[1])] == [true | row[3]]
		[true | subjects.overlap(row[1], row[0])] == [true | row[3]]
	}
}

test_valid_subjects if {
	every subject in ["a", ">", "a.*.>", "a>.b*", "$SYS.é"] {
		subjects.valid(subject)
	}
	every subject in ["", ".", "a..b", "a.", "a b", "a\u0000", "a\r\nPUB", "a.>.b", ">.a", 7] {
		not subjects.valid(subject)
	}
}

capture(subject, facts) := {
	"method": "tools/call",
	"upstream": {"name": "bus", "profile": "nats"},
	"action": {"name": "capture_messages", "arguments": {"subject": subject}},
	"facts": facts,
}

listed := {"nats_subjects": {"structuredContent": {"subjects": ["a.>", "b.*"], "denied": ["a.private.>"]}}}

denied_by(subject, facts) := rules if {
	call := capture(subject, facts)
	rules := {entry.rule | some entry in request.deny; startswith(entry.rule, "nats-")} with input as call
}

test_a_capture_lies_inside_and_overlaps_nothing_denied if {
	denied_by("a.public.>", listed) == set()
	denied_by("b.*", listed) == set()
	denied_by("b.>", listed) == {"nats-allowed"}
	denied_by("a.*.x", listed) == {"nats-denied"}
	denied_by("a.>.x", listed) == {"nats-subject"}
}

test_without_a_list_nothing_is_allowed if {
	denied_by("a.x", {"nats_subjects": {"content": []}}) == {"nats-allowed"}
}

test_only_a_valid_subject_is_looked_up if {
	request.lookup.nats_subjects.tool == "list_subjects" with input as capture("a.x", {})
	not request.lookup.nats_subjects with input as capture("a b", {})
}

test_binary_payloads_are_masked_on_request if {
	answer := {
		"upstream": {"profile": "nats"},
		"result": {"structuredContent": {"messages": [{"encoding": "text"}, {"encoding": "base64"}]}},
	}
	second := {"path": ["messages", "1", "payload"]}
	second in response.mask with input as answer with data.settings.nats.mask_binary as true
	not second in response.mask with input as answer with data.settings.nats.mask_binary as false
}
