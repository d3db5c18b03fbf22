package postern.request

import data.postern.lib.match
import data.postern.lib.path

limit contains object.union(object.filter(cap, ["max", "per", "over"]), {
	"rule": cap.name,
	"key": _cap_key(cap),
	"cost": cost,
}) if {
	some cap in _caps_in_force
	cost := _cap_cost(object.get(cap, "weight", {"fixed": 1}))
}

# A call that cannot be weighed is refused, or leaving the argument out would dodge the cap.
deny contains {"rule": cap.name, "message": message} if {
	some cap in _caps_in_force
	some measure, argument in cap.weight
	not _cap_cost(cap.weight)
	message := sprintf(object.get(_cap_needs, measure, "The argument %v cannot be weighed."), [argument])
}

_cap_needs := {
	"count": "The argument %s must be a list, because its items count towards a cap.",
	"sum": "The argument %s must be a number, zero or more, because it counts towards a cap.",
}

_caps_in_force contains cap if {
	match.tool_use
	some cap in match.candidates(data.settings.caps)
	match.applies(cap)
}

_cap_key(cap) := "everyone" if {
	cap.shared
} else := input.caller.id

_cap_cost(weight) := weight.fixed

_cap_cost(weight) := sum([count(list) | some list in lists]) if {
	argument := weight.count
	lists := path.values(input.action.arguments, argument)
	lists != []
	every list in lists {
		is_array(list)
	}
}

_cap_cost(weight) := sum(amounts) if {
	argument := weight.sum
	amounts := path.values(input.action.arguments, argument)
	amounts != []
	every amount in amounts {
		is_number(amount)
		amount >= 0
	}
}
