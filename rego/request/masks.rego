# Masks are set at this stage so that they also cover notifications, and the arguments in the audit log.
package postern.request

import data.postern.lib.match
import data.postern.lib.secrets

mask contains entry if {
	data.settings.masks.defaults
	not _unmasked_on_purpose
	some entry in secrets.masks
}

mask contains {"pattern": pattern} if some pattern in data.settings.masks.patterns

mask contains {"key": key} if some key in data.settings.masks.keys

mask contains {"path": split(dotted, ".")} if some dotted in data.settings.masks.paths

_unmasked_on_purpose if data.postern.profile[input.upstream.profile].unmasked == true

_unmasked_on_purpose if {
	input.method == "tools/call"
	some entry in data.settings.masks.unmasked
	match.applies(entry)
}
