# Masks are set at this stage so that they also cover notifications, and the arguments in the audit log.
package postern.request

import data.postern.lib.match
import data.postern.lib.personal
import data.postern.lib.secret_formats
import data.postern.lib.secrets

mask contains entry if {
	_masks_credentials
	some entry in secret_formats.masks
}

mask contains entry if {
	entry := secrets.vocabulary(_masks_credentials, "phone" in data.settings.masks.personal)
	entry.named.stems != []
}

mask contains object.union(format, {"kind": kind, "personal": true}) if {
	some kind in data.settings.masks.personal
	some format in personal.formats[kind]
}

mask contains {"pattern": pattern} if some pattern in data.settings.masks.patterns

mask contains {"key": key} if some key in data.settings.masks.keys

mask contains {"path": _mask_steps(written)} if some written in data.settings.masks.paths

# A path may be written as customers.*.phone, $.customers[*].phone or $..['home phone'].
_mask_steps(written) := [step |
	some found in regex.find_all_string_submatch_n(_mask_step, regex.replace(written, `^\$([.\[])`, "$1"), -1)
	step := regex.replace(concat("", array.slice(found, 1, 5)), `^$`, "*")
]

_mask_step := `\['([^']+)'\]|\["([^"]+)"\]|\[(\d*|\*)\]|([^.\[]+)`

default _masks_credentials := false

_masks_credentials if {
	data.settings.masks.defaults
	not _unmasked_on_purpose
}

_unmasked_on_purpose if data.postern.profile[input.upstream.profile].unmasked == true

_unmasked_on_purpose if {
	input.method == "tools/call"
	some entry in data.settings.masks.unmasked
	match.applies(entry)
}
