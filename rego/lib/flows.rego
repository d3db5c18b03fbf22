# METADATA
# description: |
#   The flow guard. A stranger's text can steer an agent, and no proxy can tell when it has. So once a caller
#   has taken in untrusted and private content, what it sends outward is stopped, whatever the words are.
package postern.lib.flows

import data.postern.lib.destinations
import data.postern.lib.labels
import data.postern.lib.match
import data.postern.lib.servers

enabled if data.settings.flows.action != "allow"

mark(name) := {"name": name, "for": data.settings.flows.for}

# The marks for what this call takes in.
taken_in contains "untrusted" if "untrusted" in labels.given

taken_in contains _private_mark if "private" in labels.given

# Why the call is stopped. It depends on nothing that the caller reads later, so an approval still fits at release.
objection := "This caller has read untrusted content, and this call could carry private data outward." if {
	_may_leak
} else := "This caller has read untrusted content, and this call may destroy data." if {
	data.settings.flows.destructive
	match.tool_use
	input.action.risk == "destructive"
	"untrusted" in input.caller.marks
}

_may_leak if {
	"outward" in labels.given
	"untrusted" in input.caller.marks
	count(_private_at_hand) > 0
	not _harmless
}

_private_at_hand contains name if {
	some name in input.caller.marks
	regex.match(`^private(:|$)`, name)
}

# One call can read and send, as INSERT … SELECT or an upload does.
_private_at_hand contains _private_mark if "private" in labels.given

# A profile's audience names who can read what the call reads or writes, such as a repository.
_audience_mark := sprintf("private:%s/%s", [input.upstream.name, audience]) if {
	audience := data.postern.profile[input.upstream.profile].audience
}

default _private_mark := "private"

# Only one audience is remembered by name, which keeps a caller's marks few.
_private_mark := _audience_mark if {
	{name | some name in input.caller.marks; startswith(name, "private:")} - {_audience_mark} == set()
}

_harmless if {
	_reaches_no_stranger
	not _makes_the_app_fetch
}

# The data goes back to those who could already read it.
_reaches_no_stranger if _private_at_hand == {_audience_mark}

_reaches_no_stranger if {
	some entry in data.settings.flows.trusted
	match.applies(entry)
	_covers(entry)
}

_covers(entry) if not entry.arguments

_covers(entry) if {
	listed := entry.arguments
	destinations.cover(input.action.arguments, listed)
}

# A link's preview or an image is fetched from a server of the writer's choice, with whatever its URL carries.
_makes_the_app_fetch if {
	servers.table
	pattern := data.postern.profile[input.upstream.profile].fetched_text
	walk(input.action.arguments, [_, text])
	is_string(text)
	regex.match(pattern, _without_trusted_links(text, data.settings.flows.trusted_links))
}

_without_trusted_links(text, trusted) := regex.replace(text, _link, " ") if {
	trusted != []

	# An app may read a link further than _link does, and ".." there would climb out of a trusted path.
	not regex.match(`(?i)[/\\](\s*(\.|%2e)){2}`, text)
	links := regex.find_n(_link, text, 101)
	count(links) <= 100
	destinations.fit({"links": links}, {"links": trusted})
} else := text

# Only a slash surely ends a host: https://example.com|@evil.test goes to evil.test.
# Markup ends a link, so that an image right after one is still seen.
_link := `https?://[^\s<>|/]+/[^\s<>|()\[\]!"']*`
