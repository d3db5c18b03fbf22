# METADATA
# description: Compares the caller's address with patterns, whatever the letter case.
package postern.lib.email

fits(wanted) if {
	input.caller.email != ""
	glob.match(replace(glob.quote_meta(_fold(wanted)), `\*`, "*"), null, _fold(input.caller.email))
}

# Only ASCII is lowered: the Kelvin sign would otherwise pass for a k.
_fold(text) := strings.replace_n({letter: lower(letter) | some letter in split("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "")}, text)
