# What becomes of a reply that an agent proposes. A person's own reply meets none of these rules.
package postern.request

import data.postern.lib.inbox

deny contains {"rule": "autonomy-off", "message": "Proposals for this thread are ignored."} if {
	_proposed
	not input.reply.thread.level in {"suggest", "approve", "auto"}
}

# Every proposal is held under one name, so that an approval still covers it when a guardrail has since cleared.
hold contains {"rule": "reply", "message": "An agent proposes this reply.", "draft": true} if {
	_proposed
	input.reply.thread.level == "suggest"
}

hold contains {"rule": "reply", "message": "An agent proposes this reply."} if {
	_proposed
	input.reply.thread.level in {"approve", "auto"}
	not _sends_itself
}

hold contains {
	"rule": "reply",
	"message": "An agent proposes this reply.",
	"release_after": sprintf("%vs", [_guardrails.delay_seconds]),
} if {
	_sends_itself
}

hold contains {"rule": rule, "message": message} if {
	_automatic
	some rule, message in _tripped
}

# At every level: whoever approves from a notification or a list has not seen the new message either.
hold contains {
	"rule": "reply-outdated",
	"message": "The thread has a message that this reply does not answer, or its source could not be read to check.",
	"draft": input.reply.thread.level == "suggest",
} if {
	_proposed
	input.reply.thread.outdated
}

limit contains {
	"rule": "reply-per-thread",
	"key": concat("/", [input.reply.source, input.reply.thread.key]),
	"max": _guardrails.per_thread_per_hour,
	"per": "1h",
	"over": "hold",
	"message": sprintf("This thread has had its %v automatic replies for the hour.", [_guardrails.per_thread_per_hour]),
} if {
	_sends_itself
}

limit contains {
	"rule": "reply-per-day",
	"key": input.reply.source,
	"max": _guardrails.per_day,
	"per": "24h",
	"over": "hold",
	"message": sprintf("This source has had its %v automatic replies for the day.", [_guardrails.per_day]),
} if {
	_sends_itself
}

_proposed if {
	input.reply.source != ""
	input.reply.by != "person"
}

_automatic if {
	_proposed
	input.reply.thread.level == "auto"
}

_sends_itself if {
	_automatic
	count(_tripped) == 0
	not input.reply.thread.outdated
}

_guardrails := inbox.guardrails(input.reply.source)

_tripped["reply-confidence"] := message if {
	input.reply.confidence < _guardrails.confidence
	message := sprintf("The confidence is %v, which is below %v.", [input.reply.confidence, _guardrails.confidence])
}

_tripped["reply-quiet-hours"] := "These are quiet hours." if {
	some window in _guardrails.quiet_hours
	inbox.within(window, input.time.minute_of_day)
}

_tripped["reply-thread"] := "Automatic replies are not allowed for this contact." if {
	not input.reply.thread.allow_auto
	not inbox.listed(_guardrails.auto_threads, input.reply.thread.key)
}

_tripped["reply-declined"] := "A person has undone or rejected a reply since this thread's last message." if {
	input.reply.thread.declined
}

_tripped["reply-link"] := "The reply has a link." if {
	not _guardrails.links
	inbox.has_link(input.reply.text)
}

_tripped["reply-markup"] := "The reply has a Markdown link, an image or HTML." if inbox.has_markup(input.reply.text)

_tripped["reply-length"] := message if {
	count(input.reply.text) > _guardrails.characters
	message := sprintf("The reply has %d characters; the most is %v.", [count(input.reply.text), _guardrails.characters])
}
