# METADATA
# description: NATS subjects, in which * stands for one token and a last > for one or more.
package postern.lib.subjects

# Tokens are not empty and have no spaces or control characters, and only the last is >.
valid(subject) if {
	is_string(subject)
	count(subject) <= 1024
	regex.match(`^[^.\pZ\p{Cc}]+(\.[^.\pZ\p{Cc}]+)*$`, subject)
	not regex.match(`(^|\.)>\.`, subject)
}

# Every message that the request matches, the pattern matches too.
inside(request, pattern) if {
	asked := split(request, ".")
	given := split(pattern, ".")
	_reaches_the_end(given, asked)
	every i, token in given {
		_covers(token, asked[i])
	}
}

# Some message matches both.
overlap(one, other) if {
	these := split(one, ".")
	those := split(other, ".")
	_may_end_together(these, those)
	every i, token in array.slice(these, 0, count(those)) {
		_meets(token, those[i])
	}
}

_reaches_the_end(tokens, others) if count(tokens) == count(others)

_reaches_the_end(tokens, others) if {
	count(tokens) < count(others)
	tokens[count(tokens) - 1] == ">"
}

_may_end_together(these, those) if _reaches_the_end(these, those)

_may_end_together(these, those) if _reaches_the_end(those, these)

_covers(">", _)

_covers("*", asked) if asked != ">"

_covers(token, asked) if token == asked

_meets(this, that) if this == that

_meets(this, that) if count({this, that} & {"*", ">"}) > 0
