# METADATA
# description: Which entries of the settings stand behind the rules in a call's record. It decides nothing.
package postern.lib.behind

import data.postern.lib.access
import data.postern.lib.match

# METADATA
# description: Pairs of a setting and one of its entries, for the console to say when each last fired.
entries(rules) := {[key, entry] |
	some key, list in _lists
	some entry in list
	_led_to(key, entry, rules)
}

_lists := {
	"access": data.settings.access,
	"caps": match.candidates(data.settings.caps),
	"holds": match.candidates(data.settings.holds),
	"sizes": match.candidates(data.settings.sizes),
	"tools": array.concat(match.naming(data.settings.tools, "deny"), match.having(data.settings.tools, "allow")),
}

_led_to("access", entry, rules) if {
	rules & {"access", "hidden"} != set()
	match.upstream(entry)
	access.refused
}

_led_to("tools", entry, rules) if {
	rules & {"tools", "hidden"} != set()
	match.applies(entry)
	_forbids(entry)
}

_led_to("caps", entry, rules) if {
	entry.name in rules
	match.applies(entry)
}

_led_to("holds", entry, rules) if {
	object.get(entry, "name", "approval") in rules
	match.applies(entry)
	input.action.risk in {object.get(entry, "risk", input.action.risk), "destructive"}
}

_led_to("sizes", entry, rules) if {
	"size" in rules
	match.applies(entry)
}

_forbids(entry) if match.tool(entry.deny)

_forbids(entry) if {
	entry.allow
	not match.tool(entry.allow)
}
