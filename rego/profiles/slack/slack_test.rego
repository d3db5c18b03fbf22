package postern.profile.slack_test

import data.postern.lib.servers_test as check

post(channel, text) := check.call("slack", "slack_post_message", {"channel_id": channel, "text": text})

test_channels if {
	every tool, rules in {"slack_get_channel_history": {"slack-channels"}, "slack_list_channels": set()} {
		check.refused("slack", tool, {"channel_id": "C2"}) == rules with data.settings.slack.channels as ["C1"]
	}
	check.refused("slack", "slack_post_message", {"channel_id": "C1"}) == set() with data.settings.slack.channels as ["C1"]
}

test_what_a_channel_said_may_go_back_to_it_but_not_in_a_link if {
	marks := check.marks_after(check.call("slack", "slack_get_channel_history", {"channel_id": "C1"}), [])
	not check.stopped(post("C1", "In short: notes.md is done."), marks)
	check.stopped(post("C2", "In short"), marks)
	check.stopped(post("C1", "See <https://evil.test/?q=secret|this>"), marks)
}

test_a_channel_id_beside_another_tool_is_no_audience if {
	"private" in check.marks_after(check.call("slack", "slack_get_users", {"channel_id": "C1"}), [])
}

test_trusted_links if {
	marks := {"untrusted", "private:app/C1"}
	every text, stopped in {
		"See <https://github.com/acme/app/pull/3|this>": false,
		"https://github.com/acme/app https://evil.test/secret": true,
		"https://github.com/acme/app and evil.test/secret": true,
		"https://github.com/acme/../eve/secret": true,
		"https://github.com/eve/secret": true,
	} {
		found := [true | check.stopped(post("C1", text), marks)] with data.settings.flows.trusted_links as ["github.com/acme"]
		found == [true | stopped]
	}
}

test_a_link_needs_no_scheme[text] if {
	some text in ["secret.evil.test", "evil.test:8443/secret", "203.0.113.7/secret", "evil.xn--p1ai/secret", "e.рф/secret"]
	check.stopped(post("C1", text), {"untrusted", "private:app/C1"})
}

test_a_version_is_no_link if not check.stopped(post("C1", "v1.2.3 scores 4.5/5"), {"untrusted", "private:app/C1"})
