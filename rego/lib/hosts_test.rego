package postern.lib.hosts_test

import data.postern.lib.hosts

test_url if {
	hosts.url("HTTPS://Docs.Example.com./a/b?q=1#x") == {
		"scheme": "https", "host": "docs.example.com",
		"port": "443", "path": "/a/b",
	}
	hosts.url("http://[::1]:3000") == {"scheme": "http", "host": "[::1]", "port": "3000", "path": ""}
}

test_a_hostile_spelling_is_neither_allowed_nor_let_past[i] if {
	some i, text in [
		"https://example.com@evil.test/", "https://example.com:x@evil.test", `https://example.com\@evil.test`,
		"https://example.com\t.evil.test", " https://example.com", "https://example.com/\nhttps://evil.test",
		"https://example.com/ https://evil.test", "https:example.com", "https:///example.com", "//example.com",
		"example.com", "https://example%2ecom", "https://example。com", "https://ex\u212aample.com", "https://a..com",
		"http://2130706433/", "http://0x7f.1/", "http://127.1/", "http://0177.0.0.1/", "http://1.2.3.256/", "http://[:::]/",
		"http://[1.2.3.4]/", "https://example.com:0443/", "file:///etc/passwd", "javascript://example.com/%0aalert(1)",
		["https://example.com"], null,
	]
	not hosts.url(text)
	not hosts.within(text, ["*", "example.com"])
	hosts.touches(text, ["other.test"])
	hosts.private(text)
}

test_within if {
	patterns := ["Example.com", "*.docs.test", "localhost:*", "api.test:8443"]
	every text in [
		"https://example.com", "http://EXAMPLE.com:80/a", "https://a.b.docs.test?x", "http://localhost:3000",
		"http://localhost", "https://api.test:8443",
	] {
		hosts.within(text, patterns)
	}
	every text in [
		"https://example.com.evil.test", "https://notexample.com", "https://examplexcom", "https://docs.test",
		"https://evil.test/.docs.test", "https://evil.test#.docs.test", "https://example.com:8443", "https://api.test",
	] {
		not hosts.within(text, patterns)
	}
}

test_touches if {
	every text in ["https://EVIL.test.:8443/", "http://a.evil.test", "http://[2001:db8::1]"] {
		hosts.touches(text, ["evil.test:443", "*.evil.test:*"])
	}
	not hosts.touches("https://example.com/evil.test", ["evil.test"])
}

test_private if {
	every host in [
		"localhost", "a.localhost", "intranet", "db.internal.", "127.0.0.2", "0.0.0.0", "10.1.2.3", "169.254.0.1",
		"100.64.0.1", "[::1]", "[::]", "[::ffff:7f00:1]", "[fd00::1]", "[64:ff9b::a00:1]",
	] {
		hosts.url($"http://{host}/")
		hosts.private($"http://{host}/")
	}
	every host in ["example.com", "192.0.2.1", "[2001:db8::1]", "internal.example.com"] {
		not hosts.private($"http://{host}/")
	}
}
