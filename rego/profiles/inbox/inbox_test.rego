package postern.profile.inbox_test

import data.postern.request
import data.postern.testing

# A confident proposal at noon, for a thread that is on auto and allowed.
proposal := testing.call_with("send", {}, {"reply": {
	"source": "chats", "by": "token:agent", "confidence": 1, "text": "Hello",
	"thread": {"key": "42", "level": "auto", "allow_auto": true},
}})

effects(changes, guardrails) := found if {
	given := object.union(proposal, changes)
	sources := {"chats": {"upstream": "app", "sending_tools": ["send*"], "guardrails": guardrails}}
	found := {"deny": request.deny, "hold": request.hold, "limit": request.limit} with input as given
		with data.settings.inbox.sources as sources
}

# The seconds after which a proposal sends itself, or else the rules that stop it.
fate(changes, guardrails) := hold.release_after if {
	found := effects(changes, guardrails)
	found.deny == set()
	count(found.hold) == 1
	some hold in found.hold
} else := {entry.rule | some entry in (found.deny | found.hold)} if {
	found := effects(changes, guardrails)
}

at_level(level) := {"reply": {"thread": {"level": level}}}

saying(text) := {"reply": {"text": text}}

at_minute(minute) := {"time": {"minute_of_day": minute}}

test_levels if {
	fate(at_level("off"), {}) == {"autonomy-off"}
	fate(at_level("unheard-of"), {}) == {"autonomy-off"}
	fate(at_level("suggest"), {}) == {"reply"}
	fate(at_level("approve"), {}) == {"reply"}
	fate(at_level("auto"), {}) == "30s"
}

test_only_a_suggestion_is_a_draft if {
	drafts := {level |
		some level in ["suggest", "approve", "auto"]
		some hold in effects(at_level(level), {}).hold
		hold.draft
	}
	drafts == {"suggest"}
}

test_a_person_is_neither_held_nor_counted if {
	every level in ["off", "auto"] {
		found := effects({"reply": {"by": "person", "text": "<b>x.com</b>", "thread": {"level": level}}}, {})
		found == {"deny": set(), "hold": set(), "limit": set()}
	}
}

test_sending_tools_are_for_the_inbox_alone if {
	fate({"reply": {"source": ""}}, {}) == {"inbox-only"}
	fate({"reply": {"source": ""}, "tool": {"name": "send_file"}, "action": {"name": "send_file"}}, {}) == {"inbox-only"}
	fate({"reply": {"source": ""}, "tool": {"name": "list"}, "action": {"name": "list"}}, {}) == set()
	fate({"reply": {"source": ""}, "upstream": {"name": "other"}}, {}) == set()
}

test_confidence if {
	fate({"reply": {"confidence": 0.8}}, {}) == "30s"
	fate({"reply": {"confidence": 0.79}}, {}) == {"reply", "reply-confidence"}
	fate({"reply": {"confidence": 0.79}}, {"confidence": 0.5}) == "30s"
}

test_delay if fate({}, {"delay_seconds": 300}) == "300s"

test_only_what_sends_itself_is_counted if {
	counted := {[limit.key, limit.max, limit.per, limit.over] | some limit in effects({}, {}).limit}
	counted == {["chats/42", 3, "1h", "hold"], ["chats", 20, "24h", "hold"]}
	effects(at_level("approve"), {}).limit == set()
	effects({"reply": {"confidence": 0}}, {}).limit == set()
}

counted_in(profile, tool) := {[limit.rule, limit.key, limit.max, limit.per] | some limit in found} if {
	given := testing.call_with(tool, {"source": "chats", "thread": "42"}, {"upstream": {"profile": profile}})
	found := request.limit with input as given with input.caller.id as "token:agent"
}

test_proposals_are_counted if {
	counted_in("inbox", "inbox_propose_reply") == {
		["proposals-per-thread", "chats/42", 60, "1h"],
		["proposals-per-caller", "token:agent", 10000, "1h"],
	}
	counted_in("inbox", "inbox_read_thread") == set()
	counted_in("", "inbox_propose_reply") == set()
}

test_quiet_hours if {
	windows := {"quiet_hours": ["22:00-07:00", "12:08 - 13:30"]}
	every minute in [1320, 1439, 0, 419, 728, 809] {
		fate(at_minute(minute), windows) == {"reply", "reply-quiet-hours"}
	}
	every minute in [1319, 420, 727, 810] {
		fate(at_minute(minute), windows) == "30s"
	}
	fate(at_minute(0), {}) == "30s"
	fate(at_minute(1439), {"quiet_hours": ["00:00-24:00"]}) == {"reply", "reply-quiet-hours"}
}

test_allowed_threads if {
	stranger := {"reply": {"thread": {"allow_auto": false}}}
	fate(stranger, {}) == {"reply", "reply-thread"}
	fate(stranger, {"auto_threads": ["4", "420"]}) == {"reply", "reply-thread"}
	fate(stranger, {"auto_threads": ["42"]}) == "30s"
	fate(stranger, {"auto_threads": [42]}) == "30s"
	long := {"reply": {"thread": {"allow_auto": false, "key": "12345678901234567891"}}}
	fate(long, {"auto_threads": [12345678901234567891]}) == "30s"
	fate(long, {"auto_threads": [12345678901234567892]}) == {"reply", "reply-thread"}
}

test_a_declined_thread_asks if {
	fate({"reply": {"thread": {"declined": true}}}, {}) == {"reply", "reply-declined"}
	fate({"reply": {"thread": {"declined": false}}}, {}) == "30s"
	fate({"reply": {"by": "person", "thread": {"declined": true}}}, {}) == set()
}

test_an_outdated_reply_asks if {
	fate({"reply": {"thread": {"outdated": true}}}, {}) == {"reply", "reply-outdated"}
	fate({"reply": {"thread": {"outdated": false}}}, {}) == "30s"
	fate({"reply": {"by": "person", "thread": {"outdated": true}}}, {}) == set()
}

test_links if {
	every text in [
		"see https://example.com", "WWW.EXAMPLE.COM", "example.com/x", "an@example.com", "192.0.2.1",
		"tel:123", "example\u200b.com", "example。com", "пример.рф",
		"example\ufe0f.com", "example.c\u034fom", "भारत.भारत", "i❤.ws", "a-.ws", "пример。рф", "example．ｃｏｍ", "example.ⓒⓞⓜ",
		"s3://bucket", "http:3221225985", "magnet:?xt=1",
	] {
		fate(saying(text), {}) == {"reply", "reply-link"}
		fate(saying(text), {"links": true}) == "30s"
	}
	every text in ["It is 3.50. Thanks.", "Hẹn gặp lúc 7:30, e.g. tối nay...", "1 < 2 (see [a])", "你好。谢谢"] {
		fate(saying(text), {}) == "30s"
	}
}

test_markup_never_sends_itself if {
	every text in ["[a](b)", "![a]", "[a][1]", "[1]: x", "<b>a", "</a>", "<!-- a", "[a]\u200b(b)", "a&#46;com"] {
		fate(saying(text), {"links": true}) == {"reply", "reply-markup"}
	}
}

test_length_is_in_characters if {
	thousand := concat("", ["é" | some _ in numbers.range(1, 1000)])
	fate(saying(thousand), {}) == "30s"
	fate(saying(concat("", [thousand, "a"])), {}) == {"reply", "reply-length"}
	fate(saying("Hello"), {"characters": 4}) == {"reply", "reply-length"}
}
