package postern.login_test

import data.postern.login

ann := {"subject": "u1", "email": "Ann@Example.com", "groups": ["staff"], "attributes": {}}

refusals(kind, changes) := {entry.rule | some entry in entries} if {
	caller := object.union(ann, changes)
	entries := login.deny with input as {"kind": kind, "issuer": "https://id.example", "caller": caller}
}

enters(entries, changes) if {
	refusals("person", changes) == set() with data.settings.login.people as entries
}

test_nobody_enters_until_listed if {
	refusals("person", {}) == {"login-people"} with data.settings.login.people as []
}

test_each_selector_lets_in if {
	enters([{"emails": ["*@example.com"]}], {})
	enters([{"groups": ["staff"]}], {})
	enters([{"subjects": ["u1"], "issuer": "https://id.example"}], {})
}

test_every_selector_of_an_entry_must_fit if {
	not enters([{"emails": ["*@example.com"], "groups": ["admins"]}], {})
	not enters([{"subjects": ["u1"], "issuer": "https://other.example"}], {})
}

test_an_email_must_be_there_and_be_the_same if {
	not enters([{"emails": ["*"]}], {"email": ""})
	not enters([{"emails": ["*@example.com"]}], {"email": "ann@example.com.other.example"})
	not enters([{"emails": ["kim@example.com"]}], {"email": "\u212aim@example.com"})
	enters([{"emails": ["*@example.com"]}], {"email": "zoë@example.com"})
	enters([{"emails": ["ZOË@example.com"]}], {"email": "zoë@Example.com"})
}

test_token_holders_can_be_narrowed if {
	refusals("issuer_token", {}) == set() with data.settings.login.token_holders as [{"subjects": ["*"]}]
	refusals("issuer_token", {}) == {"login-token-holders"} with data.settings.login.token_holders as [{"groups": ["x"]}]
}

test_anonymous_accounts_stay_out if {
	not enters([{"subjects": ["*"]}], {"attributes": {"is_anonymous": true}})
	enters([{"subjects": ["*"]}], {"attributes": {"is_anonymous": false}})
}

test_groups_that_were_left_out_are_not_taken_for_none if {
	not enters([{"subjects": ["*"]}], {"groups": [], "attributes": {"hasgroups": true}})
	not enters([{"subjects": ["*"]}], {"groups": [], "attributes": {"_claim_names": {"groups": "src1"}}})
	enters([{"subjects": ["*"]}], {"groups": []})
}

test_other_kinds_are_not_asked_who_they_are if {
	refusals("password", {}) == set() with data.settings.login.people as []
}
