# A caller with the attribute "customer" may only list orders, and gets only that customer's.
# The result must be like {"orders": [{"customer_id": "acme"}]}; any other is withheld.
package postern.request

_customer := input.caller.attributes.customer

filter contains {"path": ["orders"], "field": "customer_id", "keep": [_customer], "required": true} if {
	_customer
	input.action.name == "list_orders"
}

# Any other tool or resource could show the rows of others.
deny contains {"rule": "one-customer", "message": "This caller may only use list_orders."} if {
	_customer
	input.method in {"tools/call", "resources/list", "resources/read", "prompts/get", "completion/complete"}
	input.action.name != "list_orders"
}
