# METADATA
# description: Paths of files, in a form that can be compared, and paths of keys into JSON.
package postern.lib.path

import data.postern.lib.wildcards

# The path without empty and "." names. It is undefined for a spelling that apps read in different ways:
# "..", "~", a backslash, a control character, an escape such as %2e or %65, a URL, or padding.
clean(text) := _joined(startswith(text, "/"), [name | some name in split(text, "/"); not name in {"", "."}]) if {
	is_string(text)
	count(text) <= 4096
	not regex.match(`(?i)[\\\p{Cc}]|^[\s"'~]|\s$|(^|/) *\.\.[. ]*(/|$)|^[a-z][a-z0-9+.-]+:/`, text)
	not regex.match(`(?i)%(00|2[5d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5[cf])`, text)
}

# For allowing: the path is surely one of the folders, or inside one.
within(text, folders) if {
	cleaned := clean(text)
	some folder in folders
	_inside(cleaned, clean(folder))
}

# For refusing: the path may be inside one of the folders, or may contain one.
touches(text, _) if not clean(text)

touches(_, folders) if {
	some folder in folders
	not clean(folder)
}

touches(text, folders) if {
	cleaned := clean(text)
	some folder in folders
	some [one, other] in _spellings(_folded(cleaned), _folded(clean(folder)))
	_overlap(one, other)
}

# For refusing: a file or folder on the path may have one of the names. A name after ! is an exception.
named(text, _) if not clean(text)

named(text, names) if {
	cleaned := clean(text)

	# On most file systems a colon is just part of a name.
	some form in {_folded(cleaned), trim_prefix(_caseless(concat("", [cleaned, "/"])), "./")}
	some [folded, joined] in _spellings(form, _caseless(concat("/", names)))
	patterns := split(joined, "/")

	# One match settles most paths.
	regex.match(concat("", ["(?:^|/)", wildcards.expression(patterns, "[^/]*"), "/"]), folded)
	exceptions := [_caseless(substring(name, 1, -1)) | some name in names; startswith(name, "!")]
	some name in split(folded, "/")
	name != ""
	wildcards.fits(name, patterns, ".*")
	not wildcards.fits(name, exceptions, ".*")
}

_joined(true, names) := concat("", ["/", concat("/", names)])

_joined(false, names) := concat("/", names) if {
	names != []
} else := "."

_inside(cleaned, folder) if startswith(concat("", [cleaned, "/"]), concat("", [trim_suffix(folder, "/"), "/"]))

_inside(cleaned, ".") if not regex.match(`^(/|[A-Za-z]:)`, cleaned)

# Some file systems ignore letter case, a name's trailing dots and spaces, and a :stream after it.
_folded(cleaned) := regex.replace(_caseless(concat("", [cleaned, "/"])), `^\./|[. ]*(?::[^/]*)?(/)+`, "$1")

# Unicode's case folding, which macOS applies to names, also turns these into ASCII.
_caseless(text) := strings.replace_n(
	{"ſ": "s", "ß": "ss", "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"},
	lower(text),
)

# Rego cannot normalise Unicode. Where a name may have another form, all names outside ASCII count as equal.
_spellings(one, other) := {[one, other], [_blurred(one), _blurred(other)]} if {
	regex.match(
		`[\pM\x{340}-\x{387}\x{958}-\x{fb9}\x{1100}-\x{11ff}\x{1f71}-\x{2001}\x{f900}-\x{fb4e}\x{2f800}-\x{2fa1d}]`,
		concat("", [one, other]),
	)
} else := {[one, other]}

_blurred(folded) := regex.replace(folded, `[^/]*[^\x00-\x7f][^/]*`, "\ufffd")

_overlap(folded, folder) if startswith(folded, folder)

_overlap(folded, folder) if startswith(trim_left(folder, "/"), trim_left(folded, "/"))

# Only the app knows where a relative path starts.
_overlap(folded, folder) if {
	startswith(folder, "/")
	not startswith(folded, "/")
}

_overlap(folded, folder) if {
	not startswith(folder, "/")
	contains(folded, concat("", ["/", folder]))
}

# The values at a path of up to six keys, such as items.*.title. Rego has no recursion, so the steps are written out.
values(root, dotted) := found if {
	keys := split(lower(dotted), ".")
	halfway := _step(_step(_step([root], keys, 0), keys, 1), keys, 2)
	found := _step(_step(_step(halfway, keys, 3), keys, 4), keys, 5)
}

# Letter case is ignored, as some apps ignore it when they read JSON.
_step(nodes, keys, depth) := [child |
	some node in nodes
	some key, child in node
	wanted in {"*", lower(sprintf("%v", [key]))}
] if {
	wanted := keys[depth]
} else := nodes
