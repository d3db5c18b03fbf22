package examples.euros_per_day_test

import data.postern.testing

test_a_refund_costs_its_euros if {
	call := testing.call("refund", {"euros": 19.99})
	testing.charges(call).refunds == 19.99
	not "refund-amount" in testing.denied_by(call)
}

test_a_refund_needs_an_amount if {
	every arguments in [{}, {"euros": "600"}, {"euros": -5}] {
		"refund-amount" in testing.denied_by(testing.call("refund", arguments))
	}
}

test_other_tools_are_not_counted if not testing.charges(testing.call("quote", {"euros": 900})).refunds
