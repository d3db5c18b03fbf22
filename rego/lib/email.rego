# METADATA
# description: Compares the caller's address with patterns, whatever the letter case.
package postern.lib.email

fits(wanted) if {
	input.caller.email != ""
	glob.match(replace(glob.quote_meta(_fold(wanted)), `\*`, "*"), null, _fold(input.caller.email))
}

# A look-alike that would become another letter, as the Kelvin sign would a k, leaves the text as it is.
_fold(text) := lower(text) if {
	upper(lower(text)) == upper(text)
} else := text
