package postern.lib.match_test

import data.postern.lib.match

test_star_stands_for_any_text if {
	match.pattern("get_*", "get_")
	match.pattern("*.delete", "chat.all.delete")
	match.pattern("a*b*c", "a/x/b\nc")
	not match.pattern("get_*", "forget_it")
	not match.pattern("ab*ba", "aba")
}

test_nothing_else_is_special if {
	match.pattern("a[1]{x}?*", "a[1]{x}?!")
	match.pattern(`a\*`, `a\b`)
	not match.pattern("a?c", "abc")
	not match.pattern("a.*", "abc")
}

test_callers_by_id_or_group if {
	who := {"id": "token:ci", "groups": ["ops"]}
	match.caller(["token:*"]) with input.caller as who
	match.caller(["group:o*"]) with input.caller as who
	not match.caller(["token:ops", "group:ci"]) with input.caller as who
}

test_callers_by_email_in_any_letter_case if {
	who := {"id": "oidc:x#1", "groups": [], "email": "Ann.Kerr@Example.com"}
	match.caller(["email:ann.kerr@example.COM"]) with input.caller as who
	match.caller(["email:*@example.com"]) with input.caller as who
	not match.caller(["email:*@example.org", "ann.kerr@example.com"]) with input.caller as who
	not match.caller(["email:*"]) with input.caller as {"id": "password", "groups": [], "email": ""}
	not match.caller(["email:kim@example.com"]) with input.caller.email as "\u212aim@example.com"
}

test_every_selector_must_fit if {
	request := {
		"caller": {"id": "token:ci", "groups": []},
		"tool": {"name": "send"},
		"action": {"name": "chat.send"},
		"upstream": {"name": "docs"},
	}
	every entry in [{}, {"tools": ["send"]}, {"tools": ["chat.*"], "upstreams": ["docs"], "callers": ["*"]}] {
		match.applies(entry) with input as request
	}
	every entry in [{"tools": ["x"]}, {"upstreams": ["x"]}, {"callers": ["password"]}, {"except_callers": ["*"]}] {
		not match.applies(entry) with input as request
	}
}
