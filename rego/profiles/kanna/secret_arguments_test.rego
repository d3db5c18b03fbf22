package postern.profile.kanna_secret_arguments_test

import data.postern.testing

_refuses_a_key_in(action) if {
	carrying := {"action": {"secrets": [{"kind": "github", "argument": "body.text"}]}, "upstream": {"profile": "kanna"}}
	call := testing.call_with(action, {}, carrying)
	"outgoing-secret" in testing.denied_by(call) with data.settings.outgoing_secrets as "deny"
}

test_only_the_commands_that_save_a_key_may_carry_one if {
	not _refuses_a_key_in("settings.writeLlmProvider")
	_refuses_a_key_in("chat.send")
}
