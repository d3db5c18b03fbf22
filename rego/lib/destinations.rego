# METADATA
# description: Whether a call's arguments name only what an entry of the settings lists.
package postern.lib.destinations

import data.postern.lib.addresses
import data.postern.lib.hosts
import data.postern.lib.path
import data.postern.lib.wildcards

# At least one of the listed arguments is given, and each that is given fits its patterns.
fit(arguments, listed) if {
	given := [[value, patterns] |
		some dotted, patterns in listed
		some found in path.values(arguments, dotted)
		some value in _items(found)
		not value in {null, ""}
	]
	given != []
	every pair in given {
		_fits(pair[0], pair[1])
	}
}

# The listed arguments fit, and so does whatever else looks like a destination, such as a bcc beside a listed to.
cover(arguments, listed) if {
	fit(arguments, listed)
	nodes := [node | walk(arguments, node)]
	count(nodes) <= 5000
	patterns := {pattern | some patterns in listed; some pattern in patterns} - {"*"}
	places := [place | some dotted, _ in listed; some place in [lower(dotted), concat("", [lower(dotted), ".*"])]]
	every node in nodes {
		not _adds_header(node[1])
		_accounted_for(node, places, patterns)
	}
}

_items(value) := value if {
	is_array(value)
} else := [value]

_accounted_for([keys, value], places, patterns) if {
	not _is_destination(keys, value)
} else if {
	_fits(value, patterns)
} else if {
	wildcards.fits(lower(concat(".", [sprintf("%v", [key]) | some key in keys])), places, "[^.]*")
}

# By its name, in any of the usual styles.
_is_destination(keys, value) if {
	type_name(value) in {"string", "number"}
	value != ""
	names := [key | some key in keys; is_string(key)]
	regex.match(_destination_names, regex.replace(lower(names[count(names) - 1]), `[^a-z]`, ""))
}

# By its look: a URL, or a line that ends in a mail address and has no sentence before it.
_is_destination(_, value) if {
	is_string(value)
	regex.match(`^\s*(?:[A-Za-z][\w+.-]*://\S*|(?:[^\n]*[<,;] *)?\S+@[^\s@]*[^\s@.?!][>,;]*)\s*$`, value)
}

# Some apps take recipients as a map from address to name.
_is_destination(keys, _) if regex.match(`.@.`, sprintf("%v", [keys[count(keys) - 1]]))

_destination_names := concat("", [
	`^(?:(?:reply|forward|send|copy)?to|b?cc|recipient|attendee|invitee|destination|email|address|phone|channel`,
	`|url|uri|host|endpoint|webhook|callback|organization)(?:e?s)?`,
	`(?:address|email|recipient|id|number|url|list)?(?:e?s)?$`,
])

# A line break in a subject can start a header of its own.
_adds_header(value) if {
	is_string(value)
	regex.match(`(?i)[\r\n](?:resent-)?(?:to|b?cc)[ \t]*:`, value)
}

_fits(_, patterns) if "*" in patterns

# A * never stands for a separator, so no second name can hide in it.
_fits(value, patterns) if {
	type_name(value) in {"string", "number"}
	text := sprintf("%v", [value])
	not contains(text, "..")
	wildcards.fits(text, patterns, `[\pL\pN_.+-]*`)
}

_fits(value, patterns) if addresses.within(value, patterns)

_fits(value, patterns) if {
	path.within(value, [trim_suffix(pattern, "/*") | some pattern in patterns; startswith(pattern, "/")])
	not regex.match(`[,;:]|\s/`, value)
}

# A URL that carries another may be a list, or a redirect.
_fits(value, patterns) if {
	is_string(value)
	not regex.match(`(?i)//.*(?:https?(?::|%3a|%253a)|//|%2f%2f)`, value)
	parsed := hosts.url(value)
	some pattern in patterns
	some parts in regex.find_all_string_submatch_n(`^(?:(https?)://)?([^/]+)(.*)$`, pattern, 1)
	parts[1] in {"", parsed.scheme}
	hosts.within(value, [parts[2]])
	_below(parsed.path, trim_suffix(trim_suffix(parts[3], "/*"), "/"))
}

_below(_, "")

_below(given, wanted) if {
	not contains(given, ";")
	wildcards.fits(path.clean(given), [wanted, concat("", [wanted, "/*"])], ".*")
}
