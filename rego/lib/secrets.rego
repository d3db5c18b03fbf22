# METADATA
# description: The shipped masks, put together from formats, names and the settings.
package postern.lib.secrets

import data.postern.lib.personal
import data.postern.lib.secret_formats
import data.postern.lib.secret_names

# What counts as a credential, in a result and in a call's arguments.
masks := secret_formats.masks | {vocabulary(true, false)}

# The names of credentials and of phone numbers share one mask, and so one judgement of values.
vocabulary(credentials, phones) := {"named": object.union(secret_names.judgement, {
	"stems": array.concat(_stems(credentials), [stem | phones; some stem in personal.phone_stems]),
	"rules": array.concat([personal.phone_rule | phones], _rules(credentials)),
})}

_stems(true) := array.concat(secret_names.stems, _own_stems)

_stems(false) := _own_stems

_rules(true) := array.concat(_own_rules, secret_names.rules)

_rules(false) := _own_rules

_own_stems := [regex.split(`_`, _snake(name))[0] | some name in data.settings.masks.names]

_own_rules := array.concat(
	[{"name": _ends_in(name), "least": "none"} | some name in data.settings.masks.not_names],
	[{"name": _ends_in(name), "kind": "secret", "least": "label"} | some name in data.settings.masks.names],
)

_ends_in(name) := concat("", [`(?:^|_)`, replace(_snake(name), "_", "_?"), `$`])

_snake(name) := trim(lower(regex.replace(regex.replace(name, `([a-z])([A-Z])`, "${1}_${2}"), `[^A-Za-z]+`, "_")), "_")
