package postern.lib.addresses_test

import data.postern.lib.addresses

test_mailboxes if {
	found := addresses.mailboxes(`Ann@Example.com, "Lê, Bo" <bo+x@example.com>;Cy O'Neil <cy@a.test>`)
	found == ["ann@example.com", "bo+x@example.com", "cy@a.test"]
}

test_within if {
	addresses.within("Ann <ann@EXAMPLE.com>, bo@example.com", ["*@Example.com"])
	addresses.within("ann@mail.example.com", ["*@*.example.com"])
}

test_no_other_address_hides_beside_a_listed_one[i] if {
	some i, text in [
		"eve@evil.test,ann@example.com", "eve@evil.test;ann@example.com", "eve@evil.test ann@example.com",
		"ann@example.com <eve@evil.test>", "eve@evil.test <ann@example.com>", `"eve@evil.test" <ann@example.com>`,
		`"eve@evil.test"@example.com`, "eve@evil.test(@example.com", "eve@evil.test\nann@example.com", "ann@example.com\n",
		"ann@example.com\r\nBcc: eve@evil.test", "eve%evil.test@example.com", "evil.test!eve@example.com",
		"<@evil.test:ann@example.com>", "eve@evil.test@example.com", "ann@example.com.evil.test", "ann@notexample.com",
		"=?utf-8?q?eve=40evil.test=2C?= <ann@example.com>", "eve＠evil.test <ann@example.com>", "all: ann@example.com;",
		"eve, ann@example.com", "ann@exаmple.com", "", ["ann@example.com"],
	]
	not addresses.within(text, ["*@example.com"])
}

test_ip_addresses if {
	addresses.ip("[2001:DB8::1]") == "2001:db8::1"
	addresses.in_networks("10.1.2.3", ["192.0.2.0/24", "10.0.0.0/8"])
	addresses.in_networks("::ffff:10.1.2.3", ["10.0.0.0/8"])
	not addresses.in_networks("11.1.2.3", ["10.0.0.0/8"])
	every text in ["010.1.2.3", "10.1", "10.1.2.3/8", "10.1.2.3 ", "example.com", 7] {
		not addresses.in_networks(text, ["0.0.0.0/0"])
		not addresses.public(text)
	}
}
