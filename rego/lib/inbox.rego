# METADATA
# description: A source's guardrails, and what the text of a reply contains.
package postern.lib.inbox

import data.postern.lib.match

# A source's own values lie over those for all sources.
guardrails(source) := object.union(
	data.settings.inbox.guardrails,
	object.get(data.settings.inbox.sources, [source, "guardrails"], {}),
)

# YAML makes a number of a key such as 42, so both count.
listed(patterns, text) if {
	some wanted in patterns
	match.pattern(sprintf("%v", [wanted]), text)
}

# A window has its start but not its end. One that does not end after it starts runs overnight.
within(window, minute) if {
	[start, end] := [_minute_of(clock) | some clock in split(window, "-")]
	_between(start, end, minute)
}

_between(start, end, minute) if {
	start <= minute
	minute < end
}

_between(start, end, minute) if {
	end <= start
	start <= minute
}

_between(start, end, minute) if {
	end <= start
	minute < end
}

_minute_of(clock) := (to_number(hours) * 60) + to_number(minutes) if {
	[hours, minutes] := split(trim_space(clock), ":")
}

# Chat apps make a link of a bare host name too, so a word with a dot inside counts.
has_link(text) if regex.match(
	concat("|", [
		`(?i):[/\\]{2}`,
		`\b(https?|ftp|file|mailto|tel|sms|sips?|callto|skype|tg|zalo|magnet|bitcoin|intent|data|javascript):\S`,
		`[^\s.][.。．｡][\p{Latin}\p{Cyrillic}\p{Greek}Ⓐ-ⓩ]{2}`,
		`[^\s.]\.\pL{2}`,
		`\d{1,3}(\.\d{1,3}){3}`,
	]),
	_visible(text),
)

# Markdown's inline links, images and link definitions, and HTML's tags and entities.
has_markup(text) if regex.match(`\]\s*\(|!\[|\]\s*\[|\]:\s*\S|<[A-Za-z/!?]|&#?\w+;`, _visible(text))

# Marks go too: some are invisible and left out of a host's name, and others would part its letters.
_visible(text) := regex.replace(text, `[\p{Cf}\pM]`, "")
