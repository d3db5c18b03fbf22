# The broker's own permissions are not enough: a user who may have B.* is also given B.> if it asks.
package postern.request

import data.postern.lib.subjects

_nats_capture if {
	input.upstream.profile == "nats"
	input.method == "tools/call"
	input.action.name == "capture_messages"
}

_nats_subject := input.action.arguments.subject if {
	_nats_capture
	subjects.valid(input.action.arguments.subject)
}

# The lists are the upstream's subjects and deny_subjects, so callers are held to what they are told.
lookup["nats_subjects"] := {"tool": "list_subjects"} if _nats_subject

_nats_listed(key) := object.get(input.facts, ["nats_subjects", "structuredContent", key], [])

_nats_allowed if {
	_nats_subject # first, since a rule that reads facts is not cached
	some pattern in _nats_listed("subjects")
	subjects.inside(_nats_subject, pattern)
}

deny contains {
	"rule": "nats-subject",
	"message": concat(" ", [
		"The subject is not valid. Write up to 1024 characters, as tokens joined by single dots, with no spaces.",
		"* stands for one token, and > for one or more, only at the end.",
	]),
} if {
	_nats_capture
	not _nats_subject
}

deny contains {
	"rule": "nats-allowed",
	"message": sprintf("%q lies inside no allowed subject. Choose one from list_subjects.", [_nats_subject]),
} if {
	_nats_subject
	not _nats_allowed
}

deny contains {
	"rule": "nats-denied",
	"message": sprintf("%q overlaps the denied subject %q. Narrow it so that it does not.", [_nats_subject, pattern]),
} if {
	_nats_allowed
	some pattern in _nats_listed("denied")
	subjects.overlap(_nats_subject, pattern)
}

# The seed is the secret in a creds file.
mask contains {"pattern": `\bS[AOU][A-Z2-7]{56}\b`} if {
	input.upstream.profile == "nats"
	data.settings.masks.defaults
}
