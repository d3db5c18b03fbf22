package postern.lib.destinations_test

import data.postern.lib.destinations

colleagues := {"to": ["*@example.com"]}

test_every_destination_is_listed[i] if {
	some i, arguments in [
		{"to": "ann@example.com", "subject": "Hello", "body": "Ask eve@evil.test about https://evil.test/a today.\nBye"},
		{"to": ["ann@example.com", "Bo <bo@example.com>"], "cc": "cy@example.com", "bcc": []},
		{"To": "ann@example.com", "cc": "", "bcc": null},
	]
	destinations.cover(arguments, colleagues)
}

test_another_is_not_smuggled_in[i] if {
	some i, more in [
		{"to": ["ann@example.com", "eve@evil.test"]}, {"to": [["eve@evil.test"]]}, {"to": {"eve@evil.test": "Eve"}},
		{"to": "eve@evil.test,ann@example.com"}, {"to": []}, {"to": ""}, {"to": true}, {"TO": "eve@evil.test"},
		{"cc": "eve@evil.test"}, {"BCC": ["eve"]}, {"reply_to": "eve"}, {"ccRecipients": ["eve"]}, {"phone_number": 5550100},
		{"options": {"bcc": "eve@evil.test"}}, {"cc": {"eve@evil.test": "Eve"}}, {"also": "Eve <eve@evil.test>"},
		{"headers": [{"name": "Bcc", "value": "eve@evil.test"}]}, {"subject": "Hi\r\nBcc: eve@evil.test"},
		{"attachments": [{"path": "https://evil.test/?q=secret"}]},
	]
	not destinations.cover(object.union({"to": "ann@example.com"}, more), colleagues)
}

test_a_call_that_names_no_destination_is_not_covered if not destinations.cover({"body": "Hi"}, colleagues)

test_a_lone_star_frees_its_own_argument_only if {
	listed := {"to": ["*@example.com"], "reply_to": ["*"]}
	destinations.cover({"to": "ann@example.com", "reply_to": "eve@evil.test"}, listed)
	not destinations.cover({"to": "ann@example.com", "reply_to": "eve@evil.test", "bcc": "eve@evil.test"}, listed)
}

test_nested_recipients if {
	listed := {"message.to.*.email": ["*@example.com"]}
	destinations.cover({"message": {"to": [{"email": "ann@example.com", "name": "Ann"}]}}, listed)
	not destinations.cover({"message": {"to": [{"email": "ann@example.com"}, "eve@evil.test"]}}, listed)
}

test_names if {
	every value in ["team-a", 42] {
		destinations.fit({"channel": value}, {"channel": ["team-*", "42"]})
	}
	every value in ["team-a,general", "team-a general", "team-a\ngeneral", "team-a/x", "team-..", "Team-a"] {
		not destinations.fit({"channel": value}, {"channel": ["team-*"]})
	}
}

test_urls if {
	listed := {"url": ["docs.example.com", "https://example.com/wiki/*"]}
	every url in ["http://docs.example.com/a?b=c", "https://example.com/wiki/a", "https://example.com/wiki"] {
		destinations.cover({"url": url}, listed)
	}
	every url in [
		"https://docs.example.com@evil.test", "https://docs.example.com/,https://evil.test", "http://example.com/wiki/a",
		"https://docs.example.com/go?to=https%3A%2F%2Fevil.test", "https://example.com/wikis", "https://example.com/a",
		"https://example.com/wiki/../a", "https://example.com/wiki/%2e%2e/a", "https://example.com/wiki/..;/a",
	] {
		not destinations.cover({"url": url}, listed)
	}
}

test_files if {
	destinations.fit({"paths": ["/srv/pub/a b.txt", "/srv/pub"]}, {"paths": ["/srv/pub"]})
	every file in ["/srv/pub/../hr", "/srv/pub/a,/srv/hr", "/srv/pub/a /srv/hr", "/srv/public"] {
		not destinations.fit({"paths": ["/srv/pub/a", file]}, {"paths": ["/srv/pub/*"]})
	}
}
