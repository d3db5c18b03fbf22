package postern.inbound_test

import data.postern.inbound

denied_by(source, guardrails) := {entry.rule |
	some entry in inbound.deny with input as {"source": source, "thread": "42", "sender": "An"}
		with data.settings.inbox.sources as {"chats": {"guardrails": guardrails}}
}

test_nothing_is_blocked_by_default if denied_by("chats", {}) == set()

test_threads_and_senders_are_blocked_for_one_source if {
	denied_by("chats", {"blocked_threads": [42]}) == {"blocked-thread"}
	denied_by("chats", {"blocked_senders": ["A*"]}) == {"blocked-sender"}
	denied_by("chats", {"blocked_threads": ["4"], "blocked_senders": ["Anh"]}) == set()
	denied_by("mail", {"blocked_threads": ["42"]}) == set()
}
