package examples.one_customer_test

import data.postern.request
import data.postern.testing

by_acme(tool) := testing.call_with(tool, {}, {"caller": {"attributes": {"customer": "acme"}}})

test_only_their_rows_are_kept if {
	wanted := {"path": ["orders"], "field": "customer_id", "keep": ["acme"], "required": true}
	wanted in request.filter with input as by_acme("list_orders")
	not "one-customer" in testing.denied_by(by_acme("list_orders"))
}

test_their_other_calls_are_refused if "one-customer" in testing.denied_by(by_acme("export_orders"))

test_other_callers_see_everything if {
	request.filter == set() with input as testing.call("list_orders", {})
	not "one-customer" in testing.denied_by(testing.call("export_orders", {}))
}
