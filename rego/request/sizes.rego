package postern.request

import data.postern.lib.match
import data.postern.lib.path

deny contains {
	"rule": "size",
	"message": sprintf("The argument %s has %d characters; the most is %v. Shorten it.", [argument, longest, most]),
} if {
	match.tool_use
	some entry in match.candidates(data.settings.sizes)
	match.applies(entry)
	some argument, most in entry.arguments
	longest := max([_size_of(value) | some value in path.values(input.action.arguments, argument)])
	longest > most
}

# What is not text is measured as JSON, so that wrapping text in a list does not hide it.
_size_of(value) := count(value) if {
	is_string(value)
} else := count(json.marshal(value))
