package postern.login_test

import data.postern.login

limits(kind) := found if {
	entries := login.limit with input as {"kind": kind, "address": "192.0.2.1"}
	found := {[entry.rule, entry.key, entry.max, entry.per] | some entry in entries}
}

test_passwords_and_secrets_share_a_bucket if {
	rate := {"max": 3, "per": "10s"}
	every kind in ["password", "secret"] {
		limits(kind) == {["login-guesses", "192.0.2.1", 3, "10s"]} with data.settings.login.guesses as rate
	}
}

test_registrations_and_token_requests_have_their_own if {
	rates := {"register": {"max": 1, "per": "1h"}, "token": {"max": 2, "per": "1m"}}
	limits("register") == {["login-register", "192.0.2.1", 1, "1h"]} with data.settings.login as rates
	limits("token") == {["login-token", "192.0.2.1", 2, "1m"]} with data.settings.login as rates
}

test_the_console_has_its_own if {
	rate := {"max": 5, "per": "1m"}
	found := limits("admin_password") with data.settings.login.admin_guesses as rate
	found == {["login-admin-guesses", "192.0.2.1", 5, "1m"]}
}
