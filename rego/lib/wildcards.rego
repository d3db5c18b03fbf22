# METADATA
# description: Patterns whose * stands for a chosen kind of text, so that it cannot swallow a separator.
package postern.lib.wildcards

# The whole text fits one of the patterns. The star is a regular expression, such as [a-z]*.
fits(text, patterns, star) if {
	count(patterns) > 0
	regex.match(concat("", ["^", expression(patterns, star), "$"]), text)
}

# A regular expression for any of the patterns.
expression(patterns, star) := concat("", ["(?:", strings.replace_n({"*": star, "\n": "|"}, quoted), ")"]) if {
	quoted := regex.replace(concat("\n", patterns), `[\\.+?()|\[\]{}^$]`, `\$0`)
}
