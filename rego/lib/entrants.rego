# METADATA
# description: The lists under login in the settings, which select people by what their provider says of them.
package postern.lib.entrants

import data.postern.lib.email
import data.postern.lib.match

# An entry selects those who fit each selector that it has.
listed(entries) if {
	some entry in entries
	issuer_fits(entry)
	_fits(entry, "subjects", [input.caller.subject])
	_fits(entry, "groups", input.caller.groups)
	_email_fits(entry)
}

issuer_fits(entry) if object.get(entry, "issuer", input.issuer) == input.issuer

_fits(entry, selector, _) if not entry[selector]

_fits(entry, selector, texts) if match.any_pattern(entry[selector], texts)

_email_fits(entry) if not entry.emails

_email_fits(entry) if {
	some wanted in entry.emails
	email.fits(wanted)
}
