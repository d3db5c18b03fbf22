# An agent that has read a credential may pass it on, by accident or because a text told it to.
package postern.request

import data.postern.lib.match

record contains {"rule": "outgoing-secret", "message": _outgoing_secrets} if {
	data.settings.outgoing_secrets == "record"
	_outgoing_secrets
}

hold contains {"rule": "outgoing-secret", "message": _outgoing_secrets} if {
	data.settings.outgoing_secrets == "hold"
	_outgoing_secrets
}

deny contains {"rule": "outgoing-secret", "message": _outgoing_secrets} if {
	data.settings.outgoing_secrets == "deny"
	_outgoing_secrets
}

_outgoing_secrets := message if {
	found := {sprintf("%s in %q", [secret.kind, secret.argument]) |
		some secret in input.action.secrets
		not _takes_secrets(secret.argument)
	}
	found != set()
	message := sprintf("The arguments carry a credential: %s.", [concat(", ", found)])
}

_takes_secrets(argument) if {
	some entry in data.settings.secret_arguments
	match.applies(entry)
	_names_argument(entry.arguments, argument)
}

_takes_secrets(argument) if _names_argument(data.postern.profile[input.upstream.profile].secret_arguments, argument)

# An argument's name also covers what is inside it.
_names_argument(names, argument) if {
	some name in names
	some ending in ["", ".*"]
	match.pattern(concat("", [name, ending]), argument)
}
