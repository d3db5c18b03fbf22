# Each caller may refund 500 euros in any 24 hours. Above that, a person decides.
package postern.request

limit contains {
	"rule": "refunds",
	"key": input.caller.id,
	"max": 500,
	"per": "24h",
	"cost": input.action.arguments.euros,
	"over": "hold",
	"message": "This takes the caller's refunds above 500 euros in 24 hours.",
} if {
	input.action.name == "refund"
	_euros_are_given
}

deny contains {"rule": "refund-amount", "message": "A refund needs euros, as a number above zero."} if {
	input.action.name == "refund"
	not _euros_are_given
}

_euros_are_given if {
	is_number(input.action.arguments.euros)
	input.action.arguments.euros > 0
}
